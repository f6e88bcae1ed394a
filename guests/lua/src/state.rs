//! A Lua state for a host program: an isolate with the standard library.

use std::io;

use gradal_framework::{Isolate, Options};

use crate::realm::{self, Realm};
use crate::{Lua, library};

/// Dropping it closes it: pending variables are closed, finalizers run, and files are written out.
pub struct State {
    isolate: Isolate<Lua>,
}

impl State {
    /// `ignores_environment` keeps `LUA_PATH` and `LUA_CPATH` from being read. Fails if the system refuses the address
    /// space.
    pub fn new(options: Options, ignores_environment: bool) -> io::Result<State> {
        let mut isolate = Isolate::<Lua>::new(options, |heap| Realm::new(heap))?;
        isolate.run(|vm| {
            realm::initialize(vm);
            library::open(vm, ignores_environment);
        });
        Ok(State { isolate })
    }

    pub fn isolate(&mut self) -> &mut Isolate<Lua> {
        &mut self.isolate
    }

    /// Has `os.exit` call `action` after it has written out the files, just before the process ends.
    pub fn before_exit(&mut self, action: impl FnOnce() + Send + 'static) {
        self.isolate.run(|vm| vm.realm().library.before_exit.set(Some(Box::new(action))));
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.isolate.run(library::close);
        }
    }
}
