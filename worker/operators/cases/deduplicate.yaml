name: whole rows, in which nulls are equal
inputs:
  rows: |
    id:long,x:string
    1,a
    ,b
    1,a
    1,c
    ,b
nodes: [{name: once, deduplicate: {}}]
output: |
  id:long,x:string
  1,a
  ,b
  1,c
---
name: by some columns
nodes: [{name: once, deduplicate: {by: [id]}}]
output: |
  id:long,x:string
  1,a
  ,b
---
name: half of a limit
nodes: [{name: once, deduplicate: {within: 5s}}]
error: "node `once`: needs both `timeColumn` and `within`, or neither"
---
name: a row is remembered for just so long, and an older one is late
inputs:
  rows: |
    time:second,id:long
    09:00:00,1
    09:00:10,1
    09:00:11,1
    09:00:05,1
    09:05:00,1
    09:04:00,2
    ,3
nodes: [{name: once, deduplicate: {by: [id], timeColumn: time, within: 10s}}]
output: |
  time:second,id:long
  09:00:00,1
  09:00:11,1
  09:05:00,1
rejected: [is late, has no time]
---
name: a row from 2200 hides no later ones
inputs:
  rows: |
    time:timestamp,id:long
    2026-03-02T09:00:00Z,1
    2200-01-01T00:00:00Z,2
    2026-03-02T09:00:01Z,2
    2026-03-02T09:00:02Z,2
    2026-03-02T09:00:03Z,1
nodes: [{name: once, deduplicate: {by: [id], timeColumn: time, within: 10s}}]
output: |
  time:timestamp,id:long
  2026-03-02T09:00:00Z,1
  2200-01-01T00:00:00Z,2
  2026-03-02T09:00:01Z,2
