# Publishes the weather package's new files, then works out `ma5` afresh. It needs the template in weir.yaml.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: weir-weather
spec:
  entrypoint: publish
  arguments:
    parameters:
      - {name: pipeline, value: weather-ingest}
  # Two runs at once could put two reads in one term.
  synchronization:
    mutexes: [{name: weir-weather}]
  templates:
    - name: publish
      steps:
        - - name: roll-ingest
            templateRef: {name: weir, template: roll}
            arguments:
              parameters:
                - &pipeline {name: pipeline, value: "{{workflow.parameters.pipeline}}"}
                - &ingest {name: unit, value: ingest}
                - {name: min-rows, value: "1"}
        - - name: wait-ingest
            templateRef: {name: weir, template: wait}
            arguments:
              parameters:
                - *pipeline
                - *ingest
                - {name: term, value: "{{steps.roll-ingest.outputs.parameters.term}}"}
        - - name: trigger-query
            templateRef: {name: weir, template: trigger}
            arguments:
              parameters:
                - *pipeline
                - &query {name: unit, value: query}
        - - name: roll-query
            templateRef: {name: weir, template: roll}
            arguments:
              parameters:
                - *pipeline
                - *query
                - {name: from-term, value: "{{steps.trigger-query.outputs.parameters.term}}"}
        - - name: wait-query
            templateRef: {name: weir, template: wait}
            arguments:
              parameters:
                - *pipeline
                - *query
                - {name: term, value: "{{steps.roll-query.outputs.parameters.term}}"}
