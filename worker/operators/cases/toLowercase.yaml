name: just the columns that it names
inputs:
  rows: |
    sym:symbol,note:string
    AB,Élan VITAL
    C,
nodes: [{name: quiet, toLowercase: {columns: [note]}}]
output: |
  sym:symbol,note:string
  AB,élan vital
  C,
---
name: an input with no text
inputs: {rows: "n:long"}
nodes: [{name: quiet, toLowercase: {}}]
error: "node `quiet`: none of the input's columns is a string or a symbol"
