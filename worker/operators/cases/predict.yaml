# line.onnx was put together with Python's `onnx.helper`, for opset 17. Its input `x` is n by 2 floats, and its outputs
# are y = Add(MatMul(x, [[2], [3]]), [1]) and minus = Neg(y).
name: runs the model on each row
inputs:
  rows: |
    a:float,b:long
    1,1
    0.5,-2
nodes: [{name: model, predict: {model: line.onnx, features: [a, b]}}]
output: |
  a:float,b:long,prediction:float
  1,1,6
  0.5,-2,-4
---
name: a list of features, and outputs by name
nodes:
  - name: model
    predict: {model: line.onnx, features: ["[b, a]"], outputs: [{name: low, from: minus, type: real}, {name: high, from: y, type: float}]}
output: |
  a:float,b:long,low:real,high:float
  1,1,-6,6
  0.5,-2,1.5,-1.5
---
name: too few features
nodes: [{name: model, predict: {model: line.onnx, features: [a]}}]
error: features
---
name: a wrong column
nodes: [{name: model, predict: {model: line.onnx, features: [a, -c]}}]
error: "node `model`: at character 2: the input has no column `c`"
---
name: no such file
nodes: [{name: model, predict: {model: none.onnx, features: [a, b]}}]
error: there is no such file
