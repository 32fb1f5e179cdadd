name: each group's last rows, in which a null takes a place and no part
inputs:
  rows: |
    sym:symbol,x:float
    A,1
    B,
    A,1e20
    A,2
    A,4
    A,
    A,
nodes: [{name: mean, sma: {column: x, size: 2, groupBy: [sym]}}]
output: |
  sym:symbol,x:float
  A,1
  B,
  A,5e19
  A,5e19
  A,3
  A,4
  A,
---
name: a wrong type
nodes: [{name: mean, sma: {column: sym, size: 2}}]
error: "node `mean`: `sym` is a symbol, and must be a number"
