name: by each group's rows so far
inputs:
  rows: |
    id:long,x:long
    1,1
    2,9
    1,3
    1,
    1,5
nodes: [{name: scale, standardize: {groupBy: [id]}}]
output: |
  id:long,x:float
  1,0
  2,0
  1,1
  1,
  1,1.2247449
---
name: by a buffer, and then by the rows so far
nodes: [{name: scale, standardize: {columns: [x], bufferSize: 2}}]
output: |
  id:long,x:float
  1,-1
  2,1
  1,-0.3922323
  1,
  1,0.1690309
---
name: a wrong column
nodes: [{name: scale, standardize: {columns: [y]}}]
error: "node `scale`: the input has no column `y`"
