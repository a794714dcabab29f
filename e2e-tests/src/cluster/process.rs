//! Servers, which are stopped when they are dropped.

use std::{
    fs, mem,
    net::{TcpListener, UdpSocket},
    ops::Range,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use tempfile::NamedTempFile;
use wait_timeout::ChildExt;

use super::{
    patience::{PATIENCE, eventually},
    run,
};

/// A free loopback port. It lies below the range that outgoing connections take theirs from, so it
/// is still free when a server starts on it, or starts again.
pub fn free_port() -> u16 {
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let mut unused = UNUSED.lock().unwrap();
    loop {
        match unused.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()) {
            Some(port) => return port,
            None => *unused = claim_ports(),
        }
    }
}

/// Ports that no other run takes. The claim is a UDP socket on the first, which lasts as long as this process.
fn claim_ports() -> Range<u16> {
    const COUNT: u16 = 100;
    let is_claimed = |first: &u16| UdpSocket::bind(("127.0.0.1", *first)).map(mem::forget).is_ok();
    let first = (20_000..32_000).step_by(COUNT.into()).find(is_claimed).expect("a free port");
    first..first + COUNT
}

pub struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| log.as_file().try_clone().unwrap());
        let child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), command, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Waits until `condition` holds, and fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        eventually(what, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{:?} ended", self.command);
            condition(self)
        });
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("killing a process");
    }

    /// Sends SIGTERM, and gives the exit code.
    #[track_caller]
    pub fn terminate(&mut self) -> Option<i32> {
        run(Command::new("sh").args(["-c", "kill -TERM $0", &self.id().to_string()]), "").ok();
        self.child.wait_timeout(PATIENCE).unwrap().expect("the process ends on SIGTERM").code()
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last_lines = Vec::from_iter(log.lines().rev().take(20)).into_iter().rev();
            eprintln!("--- the end of the log of {:?}", self.command.get_program());
            last_lines.for_each(|line| eprintln!("{line}"));
        }
    }
}
