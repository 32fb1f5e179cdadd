use crate::project::{MANIFEST, Project, csv};

#[test]
fn a_sound_manifest_passes_beside_other_kinds_and_empty_documents() {
    let manifest = format!(
        "\u{feff}---\n# nothing\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: x}}\n---\n{MANIFEST}---\n"
    );
    let project = Project::new(&manifest.replace('\n', "\r\n"));
    assert_eq!(project.weir(&["check", "."]).succeeds(), "ok: 1 pipeline with 1 unit, 1 database\n");
}

#[test]
fn each_fault_is_named_with_its_file_and_line() {
    let store = "- name: store\n";
    for (from, to, message) in [
        ("watch:", "wacth:", "m.yaml:19: spec.nodes[0].readFiles.wacth: unknown key `wacth`; did you mean `watch`?"),
        (
            "decodeCsv",
            "decodeCSV",
            "m.yaml:21: spec.nodes[1].decodeCSV: unknown name `decodeCSV`; did you mean `decodeCsv`?",
        ),
        (
            "decodeCsv: {}",
            "decodeCsv:",
            "m.yaml:21: spec.nodes[1].decodeCsv: DecodeCsv needs a map of options; write {} for none",
        ),
        (store, "- name: store\n      decodeCsv: {}\n", "unexpected key `writeDatabase`"),
        (
            "table: readings",
            "table: reading",
            "m.yaml:23: spec.nodes[2].writeDatabase.table: Database `db` has no table `reading`; did",
        ),
        (
            "database: db",
            "database: lake",
            "m.yaml:23: spec.nodes[2].writeDatabase.database: there is no valid Database named `lake`",
        ),
        (
            "- name: decode\n",
            "- name: decode\n      inputs: [store]\n",
            "m.yaml:21: spec.nodes[1].inputs: these nodes form a cycle: decode -> store -> decode",
        ),
        (store, "- name: store\n      inputs: [ingest]\n", "gives bytes, and this node takes rows"),
        (store, "- name: decode\n", "m.yaml:22: spec.nodes[2].name: `decode` is the name of an earlier node"),
        (
            "type: long",
            "type: lnog",
            "m.yaml:10: spec.tables[0].columns[1].type: unknown column type `lnog`; did you mean `long`?",
        ),
        (
            "timeColumn: time",
            "timeColumn: id",
            "m.yaml:7: spec.tables[0].timeColumn: `id` is a long, and must be a timestamp or a date",
        ),
        (
            "name: id,",
            "name: time__ns,",
            "m.yaml:10: spec.tables[0].columns[1].name: `time__ns` is the name of a column that Weir adds",
        ),
        (
            "type: timestamp",
            "type: timestamp, timezone: Mars",
            "m.yaml:9: spec.tables[0].columns[0].timezone: `Mars` is not a time zone",
        ),
        (
            "decodeCsv: {}",
            "decodeCsv: {}\n    - {name: mean, sma: {column: id, size: 2}}",
            "m.yaml:22: spec.nodes[2].sma: needs typed columns",
        ),
        (
            "directWrite: true",
            "overwrite: true",
            "m.yaml:23: spec.nodes[2].writeDatabase.overwrite: needs `directWrite: true`",
        ),
        (
            "  nodes:",
            "  units: [{name: ingest, rollOn: {cron: soon}}]\n  nodes:",
            "m.yaml:17: spec.units[0].rollOn: `soon` is not a cron",
        ),
        (
            "  tables:",
            "  analytics: [{name: a, sql: 'SELECT idd FROM readings'}]\n  tables:",
            "m.yaml:5: spec.analytics[0].sql: No field named idd",
        ),
        (
            "  tables:",
            "  analytics: [{name: a, sql: 'SELECT id FROM readings WHERE id = $n'}]\n  tables:",
            "$n is given no value",
        ),
        ("name: load", "name: Load", "m.yaml:14: metadata.name: must be 2 to 32 lowercase letters"),
        ("1h", "soon", "m.yaml:16: spec.checkpointInterval: `soon` is not a duration"),
        (
            "decodeCsv: {}",
            "decodeCsv: {columns: [{name: id, type: long}]}",
            "m.yaml:23: spec.nodes[2].writeDatabase: its input has no column `time`",
        ),
        (
            "kind: Pipeline",
            "kind: Pipline",
            "m.yaml:13: kind: must be `Pipeline` or `Database`; did you mean `Pipeline`?",
        ),
        ("watch: false}", "watch: false", "m.yaml:"),
        ("readFiles: {", "readS3: {secretRef: {name: ../x}, ", "`../x` cannot be the name of a Secret"),
    ] {
        Project::new(&MANIFEST.replacen(from, to, 1)).weir(&["check", "m.yaml"]).fails_with(message);
    }
}

#[test]
fn a_faulty_pipeline_or_a_missing_secret_harms_no_other() {
    let project = Project::new(MANIFEST);
    let pipeline = MANIFEST.split("---").nth(1).unwrap();
    project.write("typo.yaml", pipeline.replace("load", "typo").replace("watch", "wacth"));
    let reader = "readS3: {endpoint: 'http://127.0.0.1:1', secretRef: {name: aws}, paths: ['s3://b/*']";
    project.write("secret.yaml", pipeline.replace("load", "secret").replace("readFiles: {paths: [in/*.csv]", reader));
    project.write("in/a.csv", csv(0..2));

    project.weir(&["check", "."]).fails_with("warning: pipeline `secret` could not run here: Secret `aws` is missing");
    let ran = project.weir(&["run", "."]);
    assert!(ran.err.contains("typo.yaml:9: ") && ran.out.contains("load.ingest: finished term 0"), "{ran:?}");
    ran.fails_with("secret.ingest failed: Secret `aws` is missing");
    assert_eq!(project.ids(), [0, 1]);
}
