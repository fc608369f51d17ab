//! Child processes, ports and folders that never outlive the tests, however those end.

use std::{
    ffi::OsStr,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use rustix::process::{Pid, Signal, kill_process};
use socket2::{Domain, Socket, Type};

use super::eventually;

/// Starts a shell that runs `script` once this process is gone. Statics are never dropped and a
/// killed test runs no destructors, but the kernel always closes the pipe that the shell reads.
fn at_exit(script: &str, argument: impl AsRef<OsStr>) -> Child {
    Command::new("sh")
        .args(["-c", &format!("read -r _; {script}"), "sh"])
        .arg(argument)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("sh should start")
}

/// A new empty folder. It goes when the tests end, unless `CHURNGUARD_TEST_KEEP` names a place to keep it.
pub fn scratch(name: &str) -> PathBuf {
    static ROOT: LazyLock<(PathBuf, Option<Child>)> = LazyLock::new(|| {
        let keep = std::env::var_os("CHURNGUARD_TEST_KEEP").map(PathBuf::from);
        let parent = keep.clone().unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&parent).unwrap();
        let root = tempfile::tempdir_in(parent).unwrap().keep();
        let cleaner = keep.is_none().then(|| at_exit(r#"sleep 1; rm -rf "$1""#, &root));
        (root, cleaner)
    });
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let dir = ROOT.0.join(format!("{name}-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
    fs::create_dir(&dir).unwrap();
    dir
}

/// A loopback port held for one server, across its restarts.
///
/// The socket is bound but never listens. Linux then gives the port to nobody who asks for a free
/// one, yet lets a server that names it listen there, as Go and Rust set `SO_REUSEADDR`.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.set_reuse_address(true).unwrap();
        Self(socket)
    }

    pub fn addr(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }
}

/// A server under test. Dropping it kills it.
pub struct Process {
    child: parking_lot::Mutex<Child>,
    watchdog: parking_lot::Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with both its outputs appended to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", command.get_program().display()));
        let watchdog = at_exit(r#"kill -KILL "$1""#, child.id().to_string());
        Self { child: child.into(), watchdog: watchdog.into(), log: log.into() }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// How it ended, if it has.
    pub fn exited(&self) -> Option<ExitStatus> {
        let status = self.child.lock().try_wait().unwrap()?;
        // The pid is free for reuse now, so the watchdog must not fire.
        end(&mut self.watchdog.lock());
        Some(status)
    }

    /// Fails the test, with the end of the log, if the process has ended.
    pub fn assert_running(&self) {
        if let Some(status) = self.exited() {
            panic!("{} ended with {status}:\n{}", self.log.display(), self.tail());
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(&self.child.lock()), signal).unwrap();
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually("the process to end after SIGTERM", async || self.exited()).await
    }

    pub fn kill(&self) {
        end(&mut self.watchdog.lock());
        end(&mut self.child.lock());
    }

    pub fn resident_mib(&self) -> f64 {
        self.status_mib("VmRSS:")
    }

    pub fn peak_mib(&self) -> f64 {
        self.status_mib("VmHWM:")
    }

    fn status_mib(&self, key: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(key));
        let kib = line.unwrap().trim().trim_end_matches(" kB");
        kib.parse::<f64>().unwrap() / 1024.0
    }

    fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the end of {}\n{}", self.log.display(), self.tail());
        }
    }
}

fn end(child: &mut Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Its standard output, having checked that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a command to its end, while the test's controllers keep running.
pub async fn run(command: Command) -> Ran {
    let mut command = tokio::process::Command::from(command);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    Ran {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
