//! The binary under test, while it runs.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::outcome::tail;
use super::server::{Cleanup, read_text};
use super::wait::PATIENCE;
use super::{Outcome, wait_until};

/// The binary that cargo built, or the one in `SHADOWMERGE_TEST_BINARY`.
pub fn binary() -> PathBuf {
    std::env::var_os("SHADOWMERGE_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_shadowmerge").into(), PathBuf::from)
}

/// A daemon or another command. Dropping it kills it, and prints its log if the test is failing.
pub struct Process {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    cleanup: Cleanup,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let cleanup = Cleanup::new(Command::new("sh"), r#"kill -s KILL "$1""#, &[child.id().to_string().as_ref()]);
        let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        Self { command: words.join(" "), child, stdout, stderr, cleanup }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        let running = self.child.try_wait().unwrap().is_none();
        if !running {
            self.cleanup.cancel();
        }
        running
    }

    /// Sends a signal by its short name, such as `HUP`.
    #[track_caller]
    pub fn signal(&mut self, name: &str) {
        assert!(self.is_running(), "`{}` has ended", self.command);
        let sent = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())]).status();
        assert!(sent.unwrap().success());
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        read_text(self.stderr.path())
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, words: &str) {
        wait_until(&format!("the log says {words:?}"), || {
            let (running, said) = (self.is_running(), self.log().contains(words));
            assert!(running || said, "`{}` ended without saying {words:?}", self.command);
            said
        });
    }

    /// Sends SIGTERM, and requires a clean end.
    #[track_caller]
    pub fn stop(mut self) -> Outcome {
        self.signal("TERM");
        self.wait().exits(0)
    }

    /// Sends SIGKILL, unless it has ended already.
    #[track_caller]
    pub fn kill(mut self) -> Outcome {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_at_most(PATIENCE * 2)
    }

    /// Waits for the end. A panic in the product fails the test.
    #[track_caller]
    pub fn wait_at_most(mut self, limit: Duration) -> Outcome {
        let (start, mut peak_code, mut peak_data) = (Instant::now(), 0, 0);
        while self.is_running() {
            assert!(start.elapsed() < limit, "`{}` still runs after {limit:?}", self.command);
            if let Some([peak, code]) = self.memory() {
                peak_code = peak_code.max(code);
                peak_data = peak_data.max(peak.saturating_sub(peak_code));
            }
            sleep(Duration::from_millis(5));
        }
        let (stdout, stderr) = (read_text(self.stdout.path()), self.log());
        assert!(!stderr.contains("panicked at"), "`{}` panicked", self.command);
        let json = serde_json::from_str(&stdout).unwrap_or_default();
        Outcome { command: self.command.clone(), status: self.child.wait().unwrap(), stdout, stderr, json, peak_data }
    }

    /// The highest resident set so far, and the part of the present one that is mapped from files.
    fn memory(&self) -> Option<[u64; 2]> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let bytes = |name| Some(status.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok()? * 1024);
        Some([bytes("VmHWM:")?, bytes("RssFile:")?])
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.cleanup.cancel();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("log of `{}`:\n{}", self.command, tail(&self.log()));
        }
    }
}
