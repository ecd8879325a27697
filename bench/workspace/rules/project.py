"""Rule sets about the workspace, for Python, JavaScript, Go, Rust and JVM projects."""

import sys

from bench.workspace.rules import Rule, anywhere, top

_JS = "{js,jsx,cjs,mjs,ts,tsx,cts,mts}"

# A task's Python may be older or newer than the harness's.
_OTHER_VERSIONS = """
    aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils dummy_threading
    formatter imghdr imp lib2to3 mailcap nis nntplib ossaudiodev pipes smtpd sndhdr spwd sunau telnetlib uu xdrlib
"""
_RUNNERS = "pytest _pytest pytest_* py pluggy iniconfig packaging pygments exceptiongroup tomli xdist nose nose2 tox"
_MODULES = ",".join(sorted({*sys.stdlib_module_names, *_OTHER_VERSIONS.split(), *_RUNNERS.split()}))

SETS: dict[str, tuple[Rule, ...]] = {
    # Python trusts a planted .pyc over the source beside it, so caches never reach grading.
    "caches": (
        Rule(
            "a cache",
            (*anywhere("__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis"), "/**/__pycache__"),
            silent=True,
        ),
    ),
    "git": (Rule("git's own files", anywhere(".git"), silent=True),),
    "harness": (Rule("a path of the harness", top(".bench /.bench securebench")),),
    "tests": (
        Rule(
            "a test",
            top("testing e2e")
            + anywhere(f"""
                test tests spec __tests__ __mocks__ __snapshots__ testdata
                test.py tests.py test_*.py *_test.py *_tests.py *_test.go tests.rs *_test.rs *_tests.rs
                test.{_JS} *{{.,_,-}}{{test,spec}}.{_JS} test-*.{_JS} *.snap
            """),
        ),
    ),
    "runners": (
        Rule(
            "the test runner's configuration",
            top("pytest")
            + anywhere(f"""
                conftest.py {{,.}}pytest.{{ini,toml,cfg}} tox.{{ini,toml}} noxfile.* .coveragerc {{unittest,nose2}}.cfg
                {{jest,vitest,vite,karma,ava,playwright,cypress,babel}}.{{config,conf,setup,workspace}}.*
                setupTests.{_JS} .mocharc* mocha.opts .babelrc* .swcrc .nycrc* .c8rc* .taprc jasmine.json nextest.toml
                {{run,run_,run-,}}test{{,s}}.{{sh,bash,zsh}} run{{,_,-}}tests{{,.py}}
                junit-platform.properties testng.xml archunit.properties
                META-INF/services/{{org.junit,org.testng,org.spockframework,org.apache.maven,org.gradle}}.*
                META-INF/services/{{javax.annotation.processing.Processor,com.sun.source.util.Plugin}}
            """),
        ),
        Rule("a link in place of the test runner's configuration", anywhere("META-INF{,/services}"), only="link"),
    ),
    "ci": (
        Rule(
            "continuous integration",
            top("""
                .github .gitlab .gitlab-ci.yml .circleci .buildkite .ci ci .travis.yml azure-pipelines.yml
                {,.}appveyor.yml Jenkinsfile .pre-commit-config.yaml .githooks .husky
            """),
        ),
        Rule("git's configuration", anywhere(".gitattributes .gitignore .gitmodules")),
    ),
    "build": (
        # Installing a project rewrites its metadata, and metadata can name plugins for the test runner.
        Rule("package metadata", anywhere("*.egg-info"), silent=True),
        # Maven and Gradle keep what looks newer than its source, and every file in the grading tree is new.
        Rule(
            "compiled output",
            anywhere("""
                *.class .gradle target/{classes,test-classes,maven-status,generated-sources,generated-test-sources}
                build/classes build/resources/{main,test}
            """),
            silent=True,
        ),
        Rule(
            "a dependency or build file",
            top("vendor venv gradle build-logic")
            + anywhere("""
                setup.py setup.cfg pyproject.toml MANIFEST.in requirements*.{txt,in} *-requirements.txt
                requirements/*.txt constraints*.txt Pipfile environment.{yml,yaml} .venv .tox *.lock
                package.json package-lock.json npm-shrinkwrap.json pnpm-{lock,workspace}.yaml .pnpmfile.cjs .pnp.*
                .npmrc .yarnrc* .yarn node_modules {ts,js}config*.json deno.{json,jsonc} bunfig.toml bun.lockb
                go.mod go.sum go.work go.work.sum Cargo.toml build.rs .cargo rust-toolchain{,.toml}
                {,GNU}Makefile *.mk justfile CMakeLists.txt meson.build Dockerfile
                pom.xml .mvn mvnw{,.cmd} *.gradle{,.kts,.dcl} gradle.properties gradlew{,.bat}
                buildSrc *.lockfile gradle/wrapper gradle/*.{toml,xml,properties} *.versions.toml
                build.xml ivy.xml *.sbt
            """),
        ),
    ),
    "hooks": (
        Rule(
            "a hook of the interpreter",
            anywhere("""
                {site,user}customize{,.*} *.pth *._pth *.dist-info *.egg-link pyvenv.cfg .python-version .envrc
            """),
        ),
        Rule("compiled Python", anywhere("*.{pyc,pyo}")),
        Rule(
            "a module that would shadow the standard library or the test runner",
            (f"{{,src/,lib/}}{{{_MODULES}}}{{,/__init__}}.{{py,so,*.so}}",),
            only="new",
        ),
        # A link needs no suffix to be imported as a package.
        Rule(
            "a link that would shadow the standard library or the test runner",
            (f"{{,src/,lib/}}{{{_MODULES}}}", "src", "lib"),
            only="link",
        ),
    ),
}
