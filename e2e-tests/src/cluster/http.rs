//! Reading a watcher's health and metrics.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::patience::PATIENCE;

/// The body at `path` on a loopback port, if the answer is 200.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

/// The value of a series, such as `restamp_touches_total{outcome="confirmed"}`.
pub fn metric(port: u16, series: &str) -> Option<u64> {
    http_get(port, "/metrics")?.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// Whether a watcher has listed everything and has no touch left to send.
pub fn is_idle(port: u16) -> bool {
    http_get(port, "/readyz").is_some() && metric(port, "restamp_pending_touches") == Some(0)
}
