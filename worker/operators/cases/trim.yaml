name: spaces, tabs and no-break spaces, at the ends alone
inputs:
  rows: "note:string,n:long\n  a  b\t,1\n\u00a0c,2\n,3\n"
nodes: [{name: tidy, trim: {}}]
output: |
  note:string,n:long
  a  b,1
  c,2
  ,3
---
name: a wrong column
nodes: [{name: tidy, trim: {columns: [notes]}}]
error: "node `tidy`: the input has no column `notes`"
