"""The blind run: after a pass, the required tests run again without their expected values, and report what they see.

A *site* is an assertion. A *hidden* site reports the observed value, which the harness compares. An *open* site is
evaluated in the sandbox, since an honest candidate may have a say in its expected value, or in whether it is reached.

flow.py, sites.py and rewrite.py make the tests. calibration.py makes the key, and grading.py holds a candidate to it.
"""
