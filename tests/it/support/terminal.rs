//! A program in a real pseudo-terminal, and the screen that it draws.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Sandbox, eventually, signal};

const ROWS: u16 = 60;
const COLUMNS: u16 = 200;

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    screen: Arc<Mutex<vt100::Parser>>,
    _pty: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub fn open(sandbox: &Sandbox, program: impl AsRef<OsStr>, args: &[&str]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(&sandbox.dir);
        command.env_clear();
        for (name, value) in &sandbox.env {
            command.env(name, value);
        }
        let child = pty.slave.spawn_command(command).unwrap();
        let screen = Arc::new(Mutex::new(vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0)));
        let (mut output, drawn) = (pty.master.try_clone_reader().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                drawn.lock().unwrap().process(&chunk[..length]);
            }
        });
        Self { child, keyboard: pty.master.take_writer().unwrap(), screen, _pty: pty.master }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn screen(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        assert!(eventually(|| self.screen().contains(text)), "never showed {text:?}:\n{}", self.screen());
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        // Keys that come faster than a person's are taken for a paste.
        thread::sleep(Duration::from_millis(600));
    }

    pub fn enter(&mut self, line: &str) {
        self.press(line);
        self.wait_for(line);
        self.press("\r");
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        assert!(eventually(|| self.child.try_wait().unwrap().is_some()), "never ended:\n{}", self.screen());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            signal(self.pid(), "SIGTERM");
            eventually(|| self.child.try_wait().unwrap().is_some());
            let _ = self.child.kill();
        }
    }
}
