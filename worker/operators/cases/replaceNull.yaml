name: by the median so far, which is rounded for whole numbers
inputs:
  rows: |
    sym:symbol,x:float,n:long
    A,,
    A,1,1
    B,2,2
    A,,
    B,9,9
    ,,
nodes: [{name: whole, replaceNull: {}}]
output: |
  sym:symbol,x:float,n:long
  A,,
  A,1,1
  B,2,2
  A,1.5,2
  B,9,9
  ,2,2
---
name: looking ahead within each group, with flags
nodes: [{name: whole, replaceNull: {columns: [x], values: {n: 0}, groupBy: [sym], bufferSize: 3, newCol: true}}]
output: |
  sym:symbol,x:float,n:long,x_null:boolean,n_null:boolean
  A,1,0,t,t
  A,1,1,f,f
  B,2,2,f,f
  A,1,0,t,t
  B,9,9,f,f
  ,,0,t,t
---
name: by values alone
nodes: [{name: whole, replaceNull: {values: {sym: none}}}, {name: some, filter: {where: sym = 'none'}}]
output: |
  sym:symbol,x:float,n:long
  none,,
---
name: text has no median
nodes: [{name: whole, replaceNull: {columns: [sym]}}]
error: "node `whole`: `sym` is a symbol, and must be a number"
