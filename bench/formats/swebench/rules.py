"""What the rows in other languages than Python need beyond the usual rules: their scripts build the project."""

from bench.workspace.rules import Rule, anywhere, top

RULES = (
    # A build keeps what looks newer than its source. SWE-bench grades a git diff, which holds none of these.
    Rule(
        "compiled output",
        top("build target/{debug,release,tmp} ports/*/build{,-*}")
        + anywhere("*.{o,a,lo,la} .deps .libs autom4te.cache CMakeFiles config.{log,status} .make-settings"),
        silent=True,
    ),
    Rule(
        "the test runner's configuration",
        top("runtest{,-*} features buildScripts tools/ci.sh")
        + anywhere(".rspec{,-local} cucumber.yml phpunit{,.dist}.xml{,.dist}"),
    ),
    Rule(
        "a dependency or build file",
        anywhere("""
            Gemfile *.gemspec Rakefile .bundle composer.json Makefile.{am,in} configure{,.ac} libtool *.cmake
        """),
    ),
)
