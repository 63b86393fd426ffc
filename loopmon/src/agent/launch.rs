//! Starts a command that waits at a gate until its probes are in place, and runs it as the right user.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use loopmon_symbols::Module;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::{Gid, Uid, User, initgroups, setgid, setgroups, setuid};

use crate::model::Pid;

pub const LAUNCH_MODE: &str = "__launch";
/// As a shell exits for a command that it found and could not run.
const CANNOT_EXECUTE: u8 = 126;

pub struct Launch {
    child: Child,
    /// Closing it unwritten makes the child exit without running anything.
    gate: Option<PipeWriter>,
    program: PathBuf,
    user: Uid,
}

pub struct Streams {
    pub input: Stdio,
    pub output: Stdio,
    pub errors: Stdio,
}

impl Streams {
    /// With `keep_stdout_clean`, the command's output goes to standard error.
    pub fn inherited(keep_stdout_clean: bool) -> Self {
        let output = if keep_stdout_clean { io::stderr().into() } else { Stdio::inherit() };
        Self { input: Stdio::inherit(), output, errors: Stdio::inherit() }
    }
}

impl Launch {
    /// `user` is a name or a number; by default, sudo's caller.
    pub fn prepare(command: &[OsString], user: Option<&str>, streams: Streams) -> Result<Self> {
        let name = command.first().context("no command was given")?;
        let program = which::which(name).ok().with_context(|| {
            format!("cannot run `{}`: there is no executable file of that name", name.display())
        })?;
        let user = match user.map(str::to_owned).or_else(sudo_caller) {
            Some(user) => find_user(&user)?,
            None => Uid::effective(),
        };
        let (waiting_end, gate) = io::pipe()?;
        fcntl(&waiting_end, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let mut launcher = Command::new("/proc/self/exe");
        // SAFETY: the closure only makes a system call, which is allowed between fork and exec.
        let child = unsafe { launcher.pre_exec(crate::process::restore_open_file_limit) }
            .arg0("loopmon")
            .args([LAUNCH_MODE.into(), waiting_end.as_raw_fd().to_string(), user.to_string()])
            .arg(&program)
            .args(command)
            .stdin(streams.input)
            .stdout(streams.output)
            .stderr(streams.errors)
            .spawn()
            .context("cannot start the command")?;
        Ok(Self { child, gate: Some(gate), program, user })
    }

    pub fn pid(&self) -> Pid {
        Pid(self.child.id().cast_signed())
    }

    pub fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn user(&self) -> Uid {
        self.user
    }

    /// The program, and the libraries that its loader will map. Any that this misses are found a
    /// moment after they are loaded.
    pub(super) fn expected_files(&self) -> Vec<Module> {
        // As the command's user, since `ldd` may run the program's own loader.
        let listing = Command::new("ldd")
            .arg(&self.program)
            .uid(self.user.as_raw())
            .gid(group_of(self.user).as_raw())
            .output();
        let listing =
            listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        // `name => path (address)`, or `path (address)` for one that was linked by its path.
        let libraries =
            listing.lines().filter_map(|line| Some(line.trim().rsplit(" => ").next()?.rsplit_once(" (")?.0));
        let root = File::open("/").ok().map(|root| std::sync::Arc::new(root.into()));
        let open = |path: PathBuf| {
            let path = path.canonicalize().ok().filter(|path| path.is_file())?;
            Some(Module { file: File::open(&path).ok()?, path, root: root.clone() })
        };
        std::iter::once(self.program.clone()).chain(libraries.map(PathBuf::from)).filter_map(open).collect()
    }

    pub fn release(&mut self) -> io::Result<()> {
        self.gate.take().map_or(Ok(()), |mut gate| gate.write_all(b"!"))
    }

    /// Call it only once the process has exited: before that, a wait could take a pause's stop for itself.
    pub fn reap(mut self) -> io::Result<ExitStatus> {
        self.child.wait()
    }
}

fn sudo_caller() -> Option<String> {
    std::env::var("SUDO_UID").ok().filter(|_| Uid::effective().is_root())
}

fn find_user(name: &str) -> Result<Uid> {
    let number = || name.parse().ok().filter(|&number| number != u32::MAX).map(Uid::from_raw);
    let user = User::from_name(name)?.map(|user| user.uid).or_else(number);
    user.with_context(|| {
        format!("there is no user `{name}`; give --user a name from /etc/passwd, or a number")
    })
}

/// A user with no entry gets the group of the same number.
fn group_of(user: Uid) -> Gid {
    User::from_uid(user).ok().flatten().map_or(Gid::from_raw(user.as_raw()), |user| user.gid)
}

/// The hidden mode. Its arguments: the gate's descriptor, the user, the program, and the program's own.
pub fn launch_main(arguments: &[OsString]) -> ExitCode {
    match pass_gate(arguments) {
        Ok(()) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("loopmon: {error:#}");
            ExitCode::from(CANNOT_EXECUTE)
        }
    }
}

/// Returns `Ok` only if the watch gave up.
fn pass_gate(arguments: &[OsString]) -> Result<()> {
    let [gate, user, program, name, rest @ ..] = arguments else { anyhow::bail!("this mode is internal") };
    let gate = gate.to_string_lossy().parse()?;
    ensure!(gate > libc::STDERR_FILENO, "this mode is internal");
    // SAFETY: the parent left this descriptor open for us, and nothing else here uses it.
    if unsafe { File::from_raw_fd(gate) }.read(&mut [0])? == 0 {
        return Ok(());
    }
    // Another user may have no way to loopmon by its path, as when it is installed under /root.
    let other =
        crate::process::other_executable().filter(|other| other == program).map(File::open).transpose()?;
    let mut command = Command::new(match &other {
        Some(file) => format!("/proc/self/fd/{}", file.as_raw_fd()).into(),
        None if std::env::current_exe().is_ok_and(|own| own == *program) => "/proc/self/exe".into(),
        None => program.clone(),
    });
    let user = Uid::from_raw(user.to_string_lossy().parse()?);
    if user != Uid::effective() {
        become_user(user, &mut command).with_context(|| format!("cannot become user {user}"))?;
    }
    let error = command.arg0(name).args(rest).exec();
    Err(error).with_context(|| format!("cannot run `{}` as user {user}", program.display()))
}

fn become_user(user: Uid, command: &mut Command) -> Result<()> {
    match User::from_uid(user)? {
        Some(entry) => {
            initgroups(&CString::new(entry.name.as_str())?, entry.gid)?;
            command.env("HOME", &entry.dir).env("USER", &entry.name).env("LOGNAME", &entry.name);
        }
        None => setgroups(&[])?,
    }
    setgid(group_of(user))?;
    Ok(setuid(user)?)
}
