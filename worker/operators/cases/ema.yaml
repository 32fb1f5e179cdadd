name: each group starts at its first value, and a null changes nothing
inputs:
  rows: |
    sym:symbol,x:long
    A,
    A,4
    B,100
    A,8
    A,
    A,1
nodes: [{name: trend, ema: {column: x, alpha: 0.25, groupBy: [sym], as: trend}}]
output: |
  sym:symbol,x:long,trend:float
  A,,
  A,4,4
  B,100,100
  A,8,5
  A,,5
  A,1,4
---
name: a wrong weight
nodes: [{name: trend, ema: {column: x, alpha: 0}}]
error: "alpha: node `trend`: must be above 0, and up to 1"
