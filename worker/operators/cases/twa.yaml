name: a value weighs as much as the time until the next, which may be none
inputs:
  rows: |
    time:timestamp,x:float
    1969-12-31T23:59:59.5Z,10
    1970-01-01T00:00:00.5Z,20
    1970-01-01T00:00:03.5Z,30
    1970-01-01T00:00:01Z,99
    1970-01-01T00:00:03.5Z,40
    1970-01-01T00:00:03.5Z,50
nodes: [{name: mean, twa: {column: x, timeColumn: time, size: 3, as: mean}}, {name: only, map: {columns: [x, mean]}}]
output: |
  x:float,mean:float
  10,10
  20,10
  30,17.5
  40,20
  50,50
rejected: [is earlier than its group's row before it]
---
name: a size of one row
nodes: [{name: mean, twa: {column: x, timeColumn: time, size: 1}}]
error: "size: node `mean`: must be from 2"
---
name: starts again after a row whose time is far ahead
inputs:
  rows: |
    time:timestamp,x:float
    2026-03-02T09:00:00Z,1
    2200-01-01T00:00:00Z,9
    2026-03-02T09:00:10Z,2
    2026-03-02T09:00:20Z,4
nodes: [{name: mean, twa: {column: x, timeColumn: time, size: 3}}, {name: only, map: {columns: [x]}}]
output: |
  x:float
  1
  1
  2
  2
