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
