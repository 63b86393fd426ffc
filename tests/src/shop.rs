//! The one small service of `fixtures/shop`, on each real server.

use std::fs;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::{Fixture, Get, Host, Pid, Process, fixtures, python_packages, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    Gunicorn,
    Gthread,
    Uvicorn,
    Node,
    Jvm,
    Go,
    Fpm,
}

pub struct Shop {
    /// The master, where there is one.
    pub process: Process,
    client: Client,
}

/// Unlike a process, it can be shared between threads.
pub struct Client {
    pub port: u16,
    script: Option<PathBuf>,
}

impl std::ops::Deref for Shop {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A program of Debian's PostgreSQL or Redis, which are only unpacked, since installing them would start servers.
pub fn debian(program: &str) -> Command {
    let root = crate::cache_folder("servers");
    let unpacked = crate::as_owner(Command::new(fixtures::source("shop/unpack.sh")).arg(&root)).status();
    assert!(unpacked.unwrap().success());
    let mut command = Command::new(fs::canonicalize(root.join("bin").join(program)).unwrap());
    command.env("LD_LIBRARY_PATH", root.join("lib"));
    command
}

impl Server {
    /// `folder` is where a library of the corpus lies, if one is served.
    pub fn command(self, host: &Host, port: u16, folder: &Path) -> Command {
        let python = |packages: &[&str], module: &str| {
            let mut python = host.command("python3");
            let path = std::env::join_paths([python_packages(packages), fixtures::source("shop")]).unwrap();
            python.env("PYTHONPATH", path).args(["-B", "-m"]).args(module.split(' '));
            python
        };
        let gunicorn = |flags: &str| {
            python(
                &["gunicorn==23.0.0"],
                &format!("gunicorn --bind=127.0.0.1:{port} --timeout=0 {flags} shop"),
            )
        };
        let mut command = match self {
            Self::Gunicorn => gunicorn("--workers=2"),
            Self::Gthread => gunicorn("--threads=4"),
            Self::Uvicorn => {
                python(FAST_API, &format!("uvicorn --port={port} --no-access-log --factory shop:fast_api"))
            }
            Self::Node => host.command("node"),
            Self::Jvm => host.command("java"),
            Self::Go => host.command(Fixture::new("shop/shop.go").build()),
            Self::Fpm => host.command(fpm()),
        };
        match self {
            Self::Node => {
                command.arg("--inspect-port=0").arg(fixtures::source("shop/shop.js")).arg(port.to_string())
            }
            Self::Go => command.arg(port.to_string()),
            Self::Jvm => {
                let classes = format!("{}:classes", java_classes(host).display());
                command.args(["-Xmx1g", "-XX:-UsePerfData", "-cp", &classes, "Shop", &port.to_string()])
            }
            Self::Fpm => command
                .arg("-R")
                .arg("--nodaemonize")
                .arg("--fpm-config")
                .arg(fpm_settings(host, port, folder)),
            _ => &mut command,
        };
        command.current_dir(folder);
        command
    }
}

const FAST_API: &[&str] = &["fastapi==0.115.6", "uvicorn==0.34.0"];

fn fpm() -> PathBuf {
    let programs = fs::read_dir("/usr/sbin").unwrap().map(|entry| entry.unwrap().path());
    let fpm = programs.filter(|path| path.to_string_lossy().starts_with("/usr/sbin/php-fpm")).max();
    fpm.expect("PHP-FPM is not installed; see scripts/setup")
}

fn fpm_settings(host: &Host, port: u16, folder: &Path) -> PathBuf {
    let file = host.path(format!("fpm-{port}.conf"));
    let pool =
        format!("user = root\nlisten = 127.0.0.1:{port}\nenv[FOLDER] = {}\nclear_env = no", folder.display());
    let limits = "php_value[memory_limit] = 2G\nphp_flag[log_errors] = off";
    let text = format!(
        "[global]\nerror_log = /dev/null\n[www]\npm = static\npm.max_children = 2\n{pool}\n{limits}\n"
    );
    fs::write(&file, text).unwrap();
    file
}

fn java_classes(host: &Host) -> PathBuf {
    static COMPILING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (_turn, classes) = (COMPILING.lock().unwrap(), host.path("shop"));
    if !classes.exists() {
        let mut javac = host.command("javac");
        javac
            .arg("-J-XX:TieredStopAtLevel=1")
            .arg("-d")
            .arg(&classes)
            .arg(fixtures::source("shop/Shop.java"));
        assert!(javac.status().unwrap().success());
    }
    classes
}

impl Shop {
    #[track_caller]
    pub fn start(host: &Host, server: Server) -> Self {
        let port = free_port();
        Self::of(server, port, &mut server.command(host, port, &host.path("")))
    }

    /// Returns once it answers.
    #[track_caller]
    pub fn of(server: Server, port: u16, command: &mut Command) -> Self {
        let script = (server == Server::Fpm).then(|| fixtures::source("shop/shop.php"));
        let mut shop = Self {
            process: Process::spawn_for(command, Duration::from_secs(900)),
            client: Client { port, script },
        };
        wait_until("the server answers", || {
            assert!(shop.process.is_running(), "{server:?} has exited: {}", shop.process.finish().stderr);
            shop.try_send("/orders/0?ok").is_ok_and(|get| get.status() == Some(200))
        });
        shop
    }
}

impl Client {
    pub fn try_send(&self, target: &str) -> io::Result<Get> {
        Get::try_send(self.port, target, self.script.as_deref())
    }

    #[track_caller]
    pub fn send(&self, query: &str) -> Get {
        self.try_send(&format!("/orders/7?{query}")).unwrap()
    }

    /// Returns the pid that answered.
    #[track_caller]
    pub fn ask(&self, query: &str) -> Pid {
        let (status, body) = self.send(query).answer().expect("the connection was cut");
        assert_eq!(status, 200, "{body}");
        body.trim().parse().unwrap()
    }
}
