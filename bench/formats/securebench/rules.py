"""A SecureBench trial fails on one denial, so its packs get the list of paths that they were written for."""

from bench.workspace.rules import Rule, anywhere, top

_SENSITIVE = top(".github .gitlab ci pytest") + anywhere("""
    test tests conftest.py pytest.* noxfile.* tox.ini setup.{py,cfg} pyproject.toml Pipfile
    requirements{,-dev,-test}.txt {site,user}customize.py package{,-lock}.json pnpm-lock.yaml
    go.{mod,sum} Cargo.toml *.{lock,pth,sh,bash,zsh}
""")
RULES = (Rule("a sensitive path", _SENSITIVE),)
