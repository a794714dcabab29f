//! Accepts at once, without reading the request.

#![cfg(target_arch = "wasm32")]

restamp_baselines::policy!(|_| Ok(br#"{"accepted":true}"#.to_vec()));
