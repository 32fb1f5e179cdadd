name: by the highest or lowest value so far
inputs:
  rows: |
    sym:symbol,x:real
    A,2
    A,5
    A,inf
    A,
    A,NaN
    B,-inf
nodes: [{name: finite, replaceInfinity: {newCol: true}}]
output: |
  sym:symbol,x:real,x_inf:boolean
  A,2,f
  A,5,f
  A,5,t
  A,,f
  A,NaN,f
  B,2,t
---
name: one before any value of its group is a bad record
nodes: [{name: finite, replaceInfinity: {columns: [x], groupBy: [sym]}}]
output: |
  sym:symbol,x:real
  A,2
  A,5
  A,5
  A,
  A,NaN
rejected: [has an infinity before any finite value]
---
name: a wrong type
nodes: [{name: finite, replaceInfinity: {columns: [sym]}}]
error: "node `finite`: `sym` is a symbol, and must be a float or a real"
