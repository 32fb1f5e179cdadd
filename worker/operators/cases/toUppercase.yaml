name: every string and symbol
inputs:
  rows: |
    sym:symbol,note:string,n:long
    ab,straße é,1
    ,,2
nodes: [{name: loud, toUppercase: {}}]
output: |
  sym:symbol,note:string,n:long
  AB,STRASSE É,1
  ,,2
---
name: a wrong type
nodes: [{name: loud, toUppercase: {columns: [n]}}]
error: "node `loud`: `n` is a long, and must be a string or a symbol"
