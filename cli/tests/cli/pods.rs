//! How pods talk to the controller.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::Duration,
};

use crate::{controller::Controller, project::Project};

#[test]
fn a_worker_that_is_stopped_hangs_up_before_it_ends() {
    let (project, controller) = (Project::new(""), Controller::start());
    project.write("token", "projected");
    let mut command = project.command(&["worker", "--token-file", "token", "--listen", "127.0.0.1:0"]);
    command.env("WEIR_CONTROLLER", &controller.url).env("WEIR_CONTROLLER_CA", &controller.certificate);
    let mut worker = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(worker.stderr.take().unwrap()).lines().map(Result::unwrap);
    let first = log.next();

    Command::new("sh").arg("-c").arg(format!("kill -TERM {}", worker.id())).status().unwrap();

    assert!(worker.wait().unwrap().success());
    assert!(first.as_ref().is_some_and(|line| line.ends_with("connected to the controller")), "{first:?}");
    assert_eq!(
        [(); 2].map(|()| controller.sessions.recv_timeout(Duration::from_secs(60)).unwrap()),
        ["joined", "left"]
    );
    assert_eq!(log.next(), None);
}
