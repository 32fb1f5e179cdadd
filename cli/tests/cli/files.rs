//! Which files are read, and that each is read once.

use std::fs;

use crate::project::{MANIFEST, Project, csv, eventually, watching};

#[test]
fn globs_work_as_in_a_shell_and_a_file_that_matches_twice_is_read_once() {
    let project =
        Project::new(&MANIFEST.replace("[in/*.csv]", "['in/*.csv', './in/../in/a*', 'deep/**/*.csv', folder]"));
    for (id, name) in ["in/a b#1.csv", "deep/b.csv", "deep/x/y/c.csv", "folder/d.txt"].into_iter().enumerate() {
        project.write(name, csv([id as i64]));
    }
    for name in ["in/sub/no.csv", "in/.no.csv", "in/no.csv.part", "deep/.hidden/no.csv", "folder/e.txt.part"] {
        project.write(name, csv([99]));
    }
    std::os::unix::fs::symlink("b.csv", project.path("deep/latest.csv")).unwrap();
    project.run().succeeds();
    assert_eq!(project.ids(), [0, 1, 2, 3]);
}

#[test]
fn a_path_that_matches_nothing_is_an_error() {
    Project::new(MANIFEST).run().fails_with("no file matches `in/*.csv`");
}

#[test]
fn a_touch_is_no_change_but_new_content_is() {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", csv([1]));
    project.run().succeeds();
    project.write("in/a.csv", csv([1]));
    project.run().succeeds();
    project.write("in/a.csv", csv([2]));
    project.run().fails_with("in/a.csv has changed since it was read");
    project.write("m.yaml", MANIFEST.replace("watch: false", "onChange: ignore"));
    project.run().succeeds();
    assert_eq!(project.ids(), [1]);
}

#[test]
fn a_file_that_was_empty_may_be_filled() {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", "");
    project.run().succeeds();
    project.write("in/a.csv", csv([1]));
    project.run().succeeds();
    assert_eq!(project.ids(), [1]);
}

#[test]
fn a_project_can_be_moved_without_its_files_being_read_again() {
    let (project, moved) = (Project::new(MANIFEST), Project::new(MANIFEST));
    project.write("in/a.csv", csv([1]));
    project.run().succeeds();
    for folder in ["in", ".weir"] {
        fs::rename(project.path(folder), moved.path(folder)).unwrap();
    }
    moved.write("in/b.csv", csv([2]));
    moved.run().succeeds();
    assert_eq!(moved.ids(), [1, 2]);
    moved.write("in/a.csv", csv([1, 3]));
    moved.run().fails_with("has changed since it was read");
}

#[test]
fn a_watch_shows_rows_at_checkpoints_and_an_idle_unit_writes_nothing() {
    let manifest = watching().replace("1h", "20ms").replace("directWrite: true", "directWrite: false");
    let project = Project::new(&manifest);
    let _server = project.serve();
    project.write("in/a.csv", csv(0..3));
    eventually("the rows show", || project.ids() == [0, 1, 2]);
    let entries = || fs::read_dir(project.path(".weir/units/default/load/ingest/log")).unwrap().count();
    std::thread::sleep(std::time::Duration::from_millis(500));
    let settled = entries();
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(entries(), settled);
}
