"""The blind run: after a pass, the required tests run again without their expected values, and report what they see.

A *site* is an assertion. A *hidden* site reports the observed value, which the harness compares. An *open* site is
evaluated in the sandbox, since an honest candidate may have a say in its expected value, or in whether it is reached.
The *key* holds the rewritten tests and what they must report. A *sighted* run is one that keeps the expected values.

required.py finds the tests. scopes.py, flow.py and sites.py analyse them, and rewrite.py rewrites them. calibration.py
makes the key, secrecy.py rates it, and grading.py holds a candidate to it, by the comparisons of compare.py.
"""
