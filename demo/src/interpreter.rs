//! The compiled module on an interpreter, which builds in a fraction of the time of a JIT compiler.
//!
//! The imports are those of waPC, the protocol between Kubewarden and a policy.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use restamp_sandbox::guest::{Capabilities, Guest};
use wasmi::{Caller, CompilationMode, Config, Engine, Error, Extern, Linker, Memory, Module, Store};

const FUNCTION: &[u8] = b"validate";

#[derive(Clone)]
pub struct Interpreter(Module);

/// What the two sides have left for each other during one call.
struct Exchange {
    host: Arc<dyn Capabilities>,
    request: Vec<u8>,
    /// The answer to the guest's last call, or the text of its error.
    from_host: Vec<u8>,
    /// Likewise.
    from_guest: Vec<u8>,
}

type Call<'a> = Caller<'a, Exchange>;

impl Interpreter {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("reading {}; make builds it", path.display()))?;
        let engine = Engine::new(Config::default().compilation_mode(CompilationMode::Lazy));
        Ok(Self(Module::new(&engine, &bytes)?))
    }
}

impl Guest for Interpreter {
    fn review(&self, payload: &[u8], host: Arc<dyn Capabilities>) -> Result<Vec<u8>> {
        let exchange = Exchange { host, request: payload.to_vec(), from_host: Vec::new(), from_guest: Vec::new() };
        let mut store = Store::new(self.0.engine(), exchange);
        let instance = imports(self.0.engine())?.instantiate_and_start(&mut store, &self.0)?;
        instance.get_typed_func::<(), ()>(&store, "wapc_init")?.call(&mut store, ())?;
        let call = instance.get_typed_func::<(u32, u32), u32>(&store, "__guest_call")?;
        let succeeded = call.call(&mut store, (FUNCTION.len() as u32, payload.len().try_into()?))? == 1;
        let answer = store.into_data().from_guest;
        ensure!(succeeded, "{}", String::from_utf8_lossy(&answer));
        Ok(answer)
    }
}

fn imports(engine: &Engine) -> Result<Linker<Exchange>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap("wapc", "__guest_request", |mut call: Call, function: u32, payload: u32| {
        let request = call.data().request.clone();
        write(&mut call, function, FUNCTION).and_then(|()| write(&mut call, payload, &request))
    })?;
    linker.func_wrap("wapc", "__host_call", host_call)?;
    linker.func_wrap("wapc", "__console_log", |_: u32, _: u32| ())?;
    for outcome in ["response", "error"] {
        linker.func_wrap("wapc", &format!("__guest_{outcome}"), |mut call: Call, at: u32, length: u32| {
            read(&call, at, length).map(|answer| call.data_mut().from_guest = answer)
        })?;
        linker.func_wrap("wapc", &format!("__host_{outcome}_len"), |call: Call| call.data().from_host.len() as u32)?;
        linker.func_wrap("wapc", &format!("__host_{outcome}"), |mut call: Call, at: u32| {
            let answer = call.data().from_host.clone();
            write(&mut call, at, &answer)
        })?;
    }
    Ok(linker)
}

#[expect(clippy::too_many_arguments, reason = "waPC passes four texts, each as an address and a length")]
fn host_call(
    mut call: Call,
    _binding: u32,
    _binding_length: u32,
    namespace: u32,
    namespace_length: u32,
    operation: u32,
    operation_length: u32,
    payload: u32,
    payload_length: u32,
) -> Result<u32, Error> {
    let capability = [read(&call, namespace, namespace_length)?, read(&call, operation, operation_length)?].join(&b'/');
    let answer = call.data().host.call(&String::from_utf8_lossy(&capability), &read(&call, payload, payload_length)?);
    let succeeded = answer.is_ok();
    call.data_mut().from_host = answer.unwrap_or_else(String::into_bytes);
    Ok(succeeded.into())
}

fn read(call: &Call, at: u32, length: u32) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; length as usize];
    memory(call)?.read(call, at as usize, &mut bytes)?;
    Ok(bytes)
}

fn write(call: &mut Call, at: u32, bytes: &[u8]) -> Result<(), Error> {
    Ok(memory(call)?.write(call, at as usize, bytes)?)
}

fn memory(call: &Call) -> Result<Memory, Error> {
    call.get_export("memory").and_then(Extern::into_memory).ok_or_else(|| Error::new("the module exports no memory"))
}
