name: a boolean for each row, of which a null drops it, and then one for all
inputs:
  rows: |
    sym:symbol,n:long
    A,1
    B,
    C,3
    ---
    D,4
nodes:
  - name: large
    filter:
      python: |
        import pyarrow.compute as pc
        def large(rows):
            return pc.greater(rows["n"], 1)
  - name: early
    filter:
      python: |
        def early(rows):
            return "D" not in rows["sym"].to_pylist()
output: |
  sym:symbol,n:long
  C,3
