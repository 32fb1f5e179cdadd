name: converts, renames and orders columns, and rejects what does not fit
inputs:
  rows: |
    n:string,when:string,x:float
    1,2026.03.02,2
    one,2026.03.02,2
    ,1969-12-31,
    3,2026.03.02,2.5
nodes:
  - name: typed
    applySchema: {columns: [{name: day, from: when, type: date}, {name: x, type: int}, {name: n, type: long}]}
output: |
  day:date,x:int,n:long
  2026-03-02,2,1
  1969-12-31,,
rejected: [is not a long, is not an int]
---
name: takes a table's columns
nodes: [{name: some, filter: {where: n = '3'}}, {name: typed, applySchema: {database: db, table: t}}]
output: |
  x:real,n:short,when:date
  2.5,3,2026-03-02
---
name: a wrong table
nodes: [{name: typed, applySchema: {database: db, table: u}}]
error: Database `db` has no table `u`
