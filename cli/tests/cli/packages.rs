use crate::project::{Project, Server, csv, watching};

fn ask(project: &Project, server: &Server, args: &[&str]) -> String {
    project.weir(&[args, &["--server", &server.url]].concat()).succeeds()
}

#[test]
fn a_package_outlasts_a_restart_and_only_rm_data_deletes_its_rows() {
    let project =
        Project::new("apiVersion: weir.dev/v1alpha1\nkind: Database\nmetadata: {name: other}\nspec: {tables: []}\n");
    let labelled = watching().replace("metadata: {", "metadata: {labels: {weir.dev/package: demo}, ");
    project.write("package/m.yaml", labelled);
    project.write("package/in/a.csv", csv([1]));
    let deploy = |server: &Server| ask(&project, server, &["deploy", "package", "--wait"]);
    let roll = |server: &Server| ask(&project, server, &["roll", "load", "ingest", "--wait"]);
    assert_eq!(deploy(&project.serve()), "database/db deployed\npipeline/load deployed\npipeline/load is running\n");

    let server = project.serve();
    assert!(roll(&server).contains("term 0 finished: 1 file"));
    assert!(ask(&project, &server, &["logs", "load"]).contains("finished term 0"));
    assert!(ask(&project, &server, &["teardown", "demo"]).starts_with("pipeline/load deleted; its data stays"));
    assert_eq!((server.get("/streamprocessor/pipelines/load/units").0, project.ids()), (404, vec![1]));

    deploy(&server);
    assert!(roll(&server).contains("term 1 finished: 0 files"));
    ask(&project, &server, &["teardown", "demo", "--rm-data"]);
    assert!(!project.path(".weir/databases/db").exists());
    deploy(&server);
    assert!(roll(&server).contains("term 0 finished: 1 file"));
    assert_eq!(ask(&project, &server, &["query", "SELECT id FROM readings", "--format", "csv"]), "id\n1\n");
}

#[test]
fn a_teardown_that_would_break_a_pipeline_is_refused_before_anything_is_deleted() {
    let label = |package| format!("metadata: {{labels: {{weir.dev/package: {package}}}, name:");
    let project = Project::new(
        &watching().replacen("metadata: {name:", &label("tables"), 1).replace("metadata: {name:", &label("loads")),
    );
    project.write("in/a.csv", csv([1]));
    let server = project.serve();
    ask(&project, &server, &["roll", "load", "ingest", "--wait"]);
    let remove = |package| project.weir(&["teardown", package, "--rm-data", "--server", &server.url]);
    remove("tables").fails_with("pipeline `load` is outside the package, and needs its database `db`");
    remove("loads").fails_with("pipeline `load` writes to database `db`, which is outside the package");
    assert!(ask(&project, &server, &["roll", "load", "ingest", "--wait"]).contains("term 1 finished: 0 files"));
    assert_eq!(project.ids(), [1]);
}
