//! How pods talk to the controller.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::Duration,
};

use weir_protocol::{Authority, wire::Owner};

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

#[test]
fn a_new_authority_is_trusted_with_no_restart() {
    let (project, earlier, controller) = (Project::new(""), Controller::start(), Controller::start());
    project.write("token", "projected");
    project.write("ca.crt", &earlier.certificate);
    controller.runtime.block_on(async {
        let authority = Authority::File(project.path("ca.crt"));
        let way = weir_protocol::Controller::new(controller.url.clone(), authority, project.path("token")).unwrap();
        assert!(way.client().key_of(Owner::default()).await.is_err());

        project.write("ca.crt", &controller.certificate);
        way.client().key_of(Owner::default()).await.unwrap();

        std::fs::remove_file(project.path("ca.crt")).unwrap();
        way.client().key_of(Owner::default()).await.unwrap();
    });
}
