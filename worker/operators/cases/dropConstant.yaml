name: a column that varies within the buffer is whole
inputs:
  rows: |
    a:long,b:symbol,c:long
    1,x,5
    1,x,6
    1,y,5
nodes: [{name: varied, dropConstant: {}}]
output: |
  a:long,b:symbol,c:long
  ,x,5
  ,x,6
  ,y,5
---
name: one that varies later is null until then
nodes: [{name: varied, dropConstant: {columns: [b, c], bufferSize: 2}}]
output: |
  a:long,b:symbol,c:long
  1,,5
  1,,6
  1,y,5
