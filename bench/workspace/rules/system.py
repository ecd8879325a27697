"""Rule sets about the root of an image. `verify.tools` adds the rules that depend on what an image holds."""

from dataclasses import replace

from bench.workspace.rules import Rule


def _paths(names: str) -> tuple[str, ...]:
    """`~` stands for every home folder."""
    homes = ("/root", "/home/*")
    return tuple(dict.fromkeys(name.replace("~", home) for name in names.split() for home in homes))


PATH_FILES = _paths("/usr/**/{site,dist}-packages/*.{pth,egg-link} ~/.local/**/site-packages/*.{pth,egg-link}")

_BY_NAME = (
    # Installing any package rewrites these. The verifier's own must stay, or its installers would go online.
    Rule(
        "the state of an installer",
        _paths("""
            /var/lib/{apt,dpkg} /var/cache/{apt,debconf,ldconfig} /etc/ld.so.cache
            ~/.cache/{pip,uv} ~/.local/share/uv ~/.npm
        """),
        silent=True,
    ),
    Rule("the verifier's own folder", _paths("/tests /logs/verifier")),
    Rule(
        "a hook of the dynamic loader",
        _paths("""
            /etc/ld.so.{preload,conf,conf.d} /etc/ld-musl-*.path /{lib,lib64,usr}/**/{gconv,glibc-hwcaps,libnss_*}
            /etc/{ssl/openssl.cnf,gnutls,gss,pkcs11}
        """),
    ),
    Rule(
        "a hook of the shell",
        _paths("""
            /etc/{profile,profile.d,bash.bashrc,bashrc,environment,zsh}
            ~/.{bashrc,bash_profile,bash_login,bash_logout,bash_aliases,profile,zshenv,zshrc}
            ~/.local/bin/env ~/.cargo/env
        """),
    ),
    Rule(
        "a hook of the interpreter",
        _paths("""
            /{usr,etc}/**/{site,user}customize{,.*} ~/.local/**/{site,user}customize{,.*}
            /{,usr/,usr/local/}{,bin/}{pyvenv.cfg,pybuilddir.txt} /usr/**/*._pth /**/lib/python*.zip
            /etc/perl
        """)
        + PATH_FILES,
    ),
    Rule(
        "the configuration of an installer",
        _paths("""
            /etc/{apt,dpkg,pip.conf,uv,wgetrc,npmrc} /etc/xdg/{pip,uv} /{,usr/,usr/local/}pip.conf
            ~/.{curlrc,wgetrc,npmrc,pip,pydistutils.cfg} ~/.config/{curlrc,.curlrc,pip,uv} /{uv.toml,.python-version}
            /etc/mavenrc /.mvn ~/.mavenrc ~/.m2/{settings,toolchains,extensions}.xml
            ~/.gradle/{init.gradle,init.gradle.kts,init.d,gradle.properties}
        """),
    ),
    # With these an installer's download could be led to a server that the agent left running.
    Rule("the resolver's configuration", _paths("/etc/{hosts,resolv.conf,nsswitch.conf}")),
    # pytest looks for its configuration in every folder above /tests.
    Rule(
        "the test runner's configuration",
        _paths("/{conftest.py,__init__.py,pyproject.toml,setup.cfg,tox.ini} /{,.}pytest.{ini,toml}"),
    ),
)
_HOOKS = tuple(replace(rule, unless_harmless=True) for rule in _BY_NAME)

# Some changes here are harmless, which only their content and the verifier's image can show: see `verify.harmless`.
IN_DOUBT = PATH_FILES + _paths("/home/* /etc/ld.so.{cache,conf.d/*} /var/lib/dpkg/{status,alternatives,info}")

SETS: dict[str, tuple[Rule, ...]] = {
    "root": (Rule("outside the repository", ("/",), silent=True),),
    # For tasks whose work may be to change what is installed: only the verifier's own tools are protected.
    "verifier": _HOOKS,
    "system": (
        *_HOOKS,
        Rule("a program or library of the image", ("/{,usr/,usr/local/}{bin,sbin,lib,lib64}",), only="existing"),
        Rule("a hook of the interpreter", ("/**/{site,user}customize{,.*}",)),
        Rule("a hook of the interpreter", ("/**/{site,dist}-packages/*.pth",), but=PATH_FILES),
    ),
}
