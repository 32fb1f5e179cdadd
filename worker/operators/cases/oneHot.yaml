name: a column for each category
inputs:
  rows: |
    side:symbol,n:long
    sell,1
    buy,2
    ,3
    hold,4
    sell,5
nodes: [{name: hot, oneHot: {column: side, categories: [buy, sell]}}]
output: |
  side:symbol,n:long,side_buy:float,side_sell:float
  sell,1,0,1
  buy,2,1,0
  ,3,0,0
  hold,4,0,0
  sell,5,0,1
---
name: a list of those that come first
nodes: [{name: hot, oneHot: {column: side, size: 2}}]
output: |
  side:symbol,n:long,side_oneHot:list(float)
  sell,1,1 0
  buy,2,0 1
  ,3,0 0
  sell,5,1 0
rejected: [has a new category]
---
name: neither way
nodes: [{name: hot, oneHot: {column: side}}]
error: "node `hot`: needs either `categories` or `size`"
