apiVersion: weir.dev/v1alpha1
kind: Database
metadata:
  name: weather
spec:
  tables:
    - name: weather
      timeColumn: time
      columns:
        - {name: time, type: timestamp}
        - {name: sensor, type: symbol}
        - {name: airtemp, type: float}
---
apiVersion: weir.dev/v1alpha1
kind: Pipeline
metadata:
  name: weather-ingest
spec:
  nodes:
    - name: ingest
      readFiles: {paths: ["../weather/data/*.csv"], watch: true}  # made-up readings
    - name: decode
      decodeCsv: {}
    - name: store
      writeDatabase: {database: weather, table: weather, directWrite: true}
