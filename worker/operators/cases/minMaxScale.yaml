name: by the rows so far
inputs:
  rows: |
    sym:symbol,x:long
    A,2
    A,10
    B,4
    A,
    A,-6
nodes: [{name: scale, minMaxScale: {}}]
output: |
  sym:symbol,x:float
  A,0
  A,1
  B,0.25
  A,
  A,0
---
name: a buffer that never fills is let go at the end
nodes: [{name: scale, minMaxScale: {groupBy: [sym], bufferSize: 100}}]
output: |
  sym:symbol,x:float
  A,0.5
  A,1
  B,0
  A,
  A,0
