name: numbers each column's values in the order that they come
inputs:
  rows: |
    a:symbol,b:string
    y,x
    ,x
    x,y
    y,z
nodes: [{name: label, labelEncode: {columns: [a, b]}}]
output: |
  a:long,b:long
  0,0
  ,0
  1,1
  0,2
---
name: a column twice
nodes: [{name: label, labelEncode: {columns: [a, a]}}]
error: "node `label`: names `a` twice"
