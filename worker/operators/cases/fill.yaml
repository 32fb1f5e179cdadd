name: with values that are read as a file's text
inputs:
  rows: |
    sym:symbol,x:float,day:date
    A,,
    A,1,2026-03-02
    B,,
    A,,
    B,2,
    B,,
nodes: [{name: filled, fill: {values: {x: -1, day: 1969.12.31}}}]
output: |
  sym:symbol,x:float,day:date
  A,-1,1969-12-31
  A,1,2026-03-02
  B,-1,1969-12-31
  A,-1,1969-12-31
  B,2,1969-12-31
  B,-1,1969-12-31
---
name: down within each group, and then by default
nodes: [{name: filled, fill: {mode: down, groupBy: [sym], values: {x: 0}, columns: [day]}}]
output: |
  sym:symbol,x:float,day:date
  A,0,
  A,1,2026-03-02
  B,0,
  A,1,2026-03-02
  B,2,
  B,2,
---
name: every column down
nodes: [{name: filled, fill: {mode: down}}]
output: |
  sym:symbol,x:float,day:date
  A,,
  A,1,2026-03-02
  B,1,2026-03-02
  A,1,2026-03-02
  B,2,2026-03-02
  B,2,2026-03-02
---
name: a value of the wrong type
nodes: [{name: filled, fill: {values: {x: many}}}]
error: "values.x: node `filled`: `many`"
---
name: a value that is read as null
nodes: [{name: filled, fill: {values: {x: NA}}}]
error: "`NA` is no value"
---
name: no values
nodes: [{name: filled, fill: {columns: [x]}}]
error: must have a value for each column
---
name: up within each batch
inputs:
  rows: |
    sym:symbol,x:long
    A,
    B,
    A,1
    ---
    B,2
nodes: [{name: filled, fill: {mode: up, groupBy: [sym], values: {x: 0}}}]
output: |
  sym:symbol,x:long
  A,1
  B,0
  A,1
  B,2
