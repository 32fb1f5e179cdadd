name: matches columns by name, and converts them to the first's
inputs:
  a: |
    sym:symbol,size:long
    A,1
    B,
  b: |
    size:int,sym:string
    3,C
  c: sym:symbol,size:long
nodes: [{name: all, inputs: [a, b, c], union: {}}]
anyOrder: true
output: |
  sym:symbol,size:long
  A,1
  B,
  C,3
---
name: an input that is named twice comes twice
nodes: [{name: all, inputs: [a, b, b, c], union: {}}, {name: total, globalWindow: {aggregates: [sum(size) AS size]}}]
output: |
  size:long
  7
---
name: it takes two inputs or more
nodes: [{name: all, inputs: [a], union: {}}]
error: "`union` takes two inputs or more"
---
name: an extra column
nodes: [{name: more, inputs: [c], map: {columns: ["*", 1 AS one]}}, {name: all, inputs: [a, b, more], union: {}}]
error: "node `all`: its input number 3 has `one`, and the first does not"
---
name: a missing column
nodes: [{name: less, inputs: [c], map: {columns: [sym]}}, {name: all, inputs: [a, less, b], union: {}}]
error: "node `all`: its input number 2 "
---
name: a window waits for the slower reader
inputs:
  a: |
    time:second,size:long
    09:00:01,1
    09:01:01,2
    09:05:00,4
  b: |
    time:second,size:long
    09:00:00,10
    09:00:30,20
    09:00:59,40
    09:01:59,80
nodes:
  - {name: all, inputs: [a, b], union: {}}
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(size) AS size]}}
output: |
  windowStart:timespan,size:long
  09:00:00,71
  09:01:00,82
  09:05:00,4
