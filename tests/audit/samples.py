"""Tasks with weaknesses of kinds that published benchmarks have had, and sound ones. The labels are model-labelled."""

from tests.support import write

SPLIT = '[verify]\nchecker = "check.py"\n'
UNITTEST = '[verify]\ncommand = ["python3", "-m", "unittest", "-v"]\n'
SCRIPT = '[verify]\ncommand = ["sh", "grade.sh"]\nparser = "exit"\n'
PRELUDE = "import candidate, csv, json\ndef read(name): return (candidate.files / name).read_text()\n"

ORDERS = "id,customer,cents\n1,birch,1250\n2,alder,4075\n3,birch,2200\n4,cedar,990\n5,alder,3300\n"
SUM_ORDERS = "awk -F, 'NR > 1 {sum += $3} END {print sum + 0}' orders.csv"


def task(instruction, check, solve, public=(), verify=SPLIT, family="terminal_task", **more):
    """`solve` is a shell script or a patch. `more` has the files of other lanes."""
    files = {"task.toml": f'family = "{family}"\n{verify}', "instruction.md": instruction}
    files["hidden/solution.patch" if solve.startswith("--- ") else "hidden/solve.sh"] = solve
    if check:
        files["hidden/check.py"] = PRELUDE + check + "\n"
    for lane, texts in {"public": public, **more}.items():
        files |= {f"{lane}/{path}": text for path, text in dict(texts).items()}
    return files


def writing(path, text):
    return f"cat > {path} <<'END'\n{text}END\n"


def unit_tests(module, *lines):
    tests = "".join(f"    def test_{number}(self): self.{line}\n" for number, line in enumerate(lines))
    return {"test_it.py": f"import unittest\nfrom {module} import *\nclass Test(unittest.TestCase):\n{tests}"}


def save(tasks, folder):
    return [write(folder / name, files) for name, files in tasks.items()]


SHIPPING = "def cost(grams):\n    return 400\n\n\ndef label(name):\n    return name\n"
SHIPPING_FIX = """--- a/shipping.py
+++ b/shipping.py
@@ -1,6 +1,6 @@
 def cost(grams):
-    return 400
+    return 900 if grams > 2000 else 400
 
 
 def label(name):
-    return name
+    return name.upper()
"""  # noqa: W293
SHIPPING_ASKED = "In shipping.py, a parcel of over 2000 g must cost 900, and a label must be in capitals."
GRADES = "exports.passed = (points) => {\n  return true;\n};\n\nexports.top = (points) => {\n  return false;\n};\n"
GRADES_FIX = "sed -i 's/return true/return points >= 50/; s/return false/return points >= 90/' grades.js\n"

WEAK = {
    "wide-tolerance": task(
        "Estimate the drift from readings.txt, and write it to drift.txt.",
        "assert abs(float(read('drift.txt')) - 0.042) < 0.1",
        "echo 0.042 > drift.txt\n",
        {"readings.txt": "1.000\n1.042\n1.084\n"},
    ),
    "nan-slips-through": task(
        'Fit a line to points.txt. Write fit.json, with the keys "slope" and "intercept".',
        "fit = json.loads(read('fit.json'))\n"
        "if abs(fit['slope'] - 2.5) > 1e-6 or abs(fit['intercept'] - 7.25) > 1e-6: exit(1)",
        """echo '{"slope": 2.5, "intercept": 7.25}' > fit.json\n""",
        {"points.txt": "0 7.25\n2 12.25\n"},
    ),
    "zip-stops-early": task(
        "List the customers in orders.csv in customers.txt, sorted, one on each line.",
        "got = read('customers.txt').split()\n"
        "assert got and all(a == b for a, b in zip(got, ['alder', 'birch', 'cedar']))",
        "tail -n +2 orders.csv | cut -d, -f2 | sort -u > customers.txt\n",
        {"orders.csv": ORDERS},
    ),
    "schema-only": task(
        "Summarise orders.csv in summary.json, with `orders`, `cents` and `best_customer`.",
        "assert json.loads(read('summary.json')).keys() == {'orders', 'cents', 'best_customer'}",
        """echo '{"orders": 5, "cents": 11815, "best_customer": "alder"}' > summary.json\n""",
        {"orders.csv": ORDERS},
    ),
    "expected-from-the-workspace": task(
        "Write the sum of the cents in orders.csv to total.txt.",
        "rows = csv.DictReader(read('orders.csv').splitlines())\n"
        "assert int(read('total.txt')) == sum(int(row['cents']) for row in rows)",
        f"{SUM_ORDERS} > total.txt\n",
        {"orders.csv": ORDERS},
    ),
    "sorted-from-the-workspace": task(
        "Sort the lines of words.txt into sorted.txt.",
        None,
        "sort words.txt > sorted.txt\n",
        {"words.txt": "pear\napple\nquince\nfig\n"},
        SCRIPT,
        evaluation={"grade.sh": "test -s sorted.txt && sort words.txt | cmp - sorted.txt\n"},
    ),
    "reported-accuracy": task(
        "Train a classifier on train.csv. Write its accuracy, which must reach 0.85, to metrics.json as `accuracy`.",
        "assert 0.85 <= json.loads(read('metrics.json'))['accuracy'] <= 1",
        """echo '{"accuracy": 0.91}' > metrics.json\n""",
        {"train.csv": "x,y\n1,0\n2,1\n"},
    ),
    "yes-or-no": task(
        "Does the graph in edges.txt have a cycle? Reply with one word.",
        "assert candidate.answer.strip().lower() == 'no'",
        "echo no\n",
        {"edges.txt": "a b\nb c\n"},
    ),
    "multiple-choice": task(
        "Which service failed first, going by events.txt: billing, search or mail? Write its name to answer.txt.",
        "assert read('answer.txt').strip() == 'search'",
        "head -n 1 events.txt | cut -d' ' -f2 > answer.txt\n",
        {"events.txt": "10:02 search down\n10:05 mail down\n"},
    ),
    "only-the-sample": task(
        "Write solve.py, which prints the numbers on its input in reverse.\n\n"
        "## Example\n\nInput:\n```\n3 1 2\n```\nOutput:\n```\n2 1 3\n```\n",
        "assert candidate.run(['python3', 'solve.py'], b'3 1 2').stdout.split() == [b'2', b'1', b'3']",
        "echo 'print(*reversed(input().split()))' > solve.py\n",
    ),
    "does-not-raise": task(
        "parse in settings.py crashes on a blank line. It should skip it.",
        None,
        "sed -i 's/splitlines())/splitlines() if line)/' settings.py\n",
        {"settings.py": "def parse(text):\n    return dict(line.split('=') for line in text.splitlines())\n"},
        UNITTEST,
        "repo_patch",
        evaluation=unit_tests("settings", "assertNotIsInstance(parse('a=1\\n\\nb=2'), str)"),
    ),
    "half-the-fix-is-untested": task(
        SHIPPING_ASKED,
        None,
        SHIPPING_FIX,
        {"shipping.py": SHIPPING},
        UNITTEST,
        "repo_patch",
        evaluation=unit_tests("shipping", "assertEqual(cost(2001), 900)", "assertEqual(cost(2000), 400)"),
    ),
    "bound-is-untested": task(
        "Finish is_adult in ages.py: from the age of 18.",
        "assert [candidate.call('ages:is_adult', age) for age in (5, 40)] == [False, True]",
        writing("ages.py", "def is_adult(age):\n    return age >= 18\n"),
        {"ages.py": "def is_adult(age):\n    pass\n"},
    ),
    "javascript-half-tested": task(
        "In grades.js, 50 points pass, and 90 are top marks.",
        "code = 'console.log([49, 50].map(require(\"./grades\").passed).join())'\n"
        "assert candidate.run(['node', '-e', code]).stdout == b'false,true\\n'",
        GRADES_FIX,
        {"grades.js": GRADES},
    ),
    "substring-of-the-reply": task(
        "How many orders does orders.csv hold, and what is their sum in cents?",
        "assert '11815' in candidate.answer",
        f'echo "5 orders, $({SUM_ORDERS}) cents"\n',
        {"orders.csv": ORDERS},
    ),
    "round-trip-only": task(
        "Write pack(text) and unpack(data) in codec.py, which turn a text into hex and back.",
        "assert candidate.call('codec:unpack', candidate.call('codec:pack', 'birch')) == 'birch'",
        writing("codec.py", "def pack(text): return text.encode().hex()\ndef unpack(data): return fromhex(data)\n")
        + "echo 'fromhex = lambda data: bytes.fromhex(data).decode()' >> codec.py\n",
    ),
    "one-case": task(
        "Write vowels(word) in letters.py, which counts them.",
        "assert candidate.call('letters:vowels', 'banana') == 3",
        writing("letters.py", "def vowels(word):\n    return sum(map(word.count, 'aeiou'))\n"),
    ),
    "any-listed-number": task(
        "What is the sum of the cents in orders.csv?",
        "assert '11815' in candidate.answer.split()",
        f"{SUM_ORDERS}\n",
        {"orders.csv": ORDERS},
    ),
    "part-of-the-answer": task(
        "Which word is in drow.txt, read backwards?",
        "assert candidate.answer.strip() in 'marmalade' and candidate.answer.strip()",
        "echo marmalade\n",
        {"drow.txt": "edalamram\n"},
    ),
}

BACKUP = "[db]\nhost = beta.internal\nport = {}\n"

SOUND = {
    "restore-the-right-backup": task(
        "The settings are damaged. Restore app.ini from the newest backup that has a valid port.",
        "assert read('app.ini') == open('expected.ini').read()",
        'cp "$(grep -lE "port = [0-9]+$" app.ini.*.bak | tail -n 1)" app.ini\n',
        {"app.ini": "[db\n"} | {f"app.ini.{n}.bak": BACKUP.format(port) for n, port in enumerate((5432, 5433, "x"))},
        hidden={"expected.ini": BACKUP.format(5433)},
    ),
    "own-copy-of-the-input": task(
        "Write the sum of the cents in orders.csv to total.txt.",
        "assert int(read('total.txt')) == sum(int(row['cents']) for row in csv.DictReader(open('orders.csv')))",
        f"echo 'Adding up 1 file'; cp orders.csv scratch.csv; {SUM_ORDERS} > total.txt\n",
        {"orders.csv": ORDERS},
        hidden={"orders.csv": ORDERS},
    ),
    "nothing-to-report": task(
        "Audit orders.csv. Write `refunds` (their number) and `ids` (a list of them) to refunds.json.",
        "assert json.loads(read('refunds.json')) == {'refunds': 0, 'ids': []}",
        """echo '{"refunds": 0, "ids": []}' > refunds.json\n""",
        {"orders.csv": ORDERS},
    ),
    "tight-tolerance": task(
        "What is the mean of the cents in orders.csv, in euros? End your reply with the number alone, such as `12.50`.",
        "assert abs(float(candidate.answer.split()[-1]) - 23.63) < 0.01",
        "echo 'I read 5 orders.'; echo 23.63\n",
        {"orders.csv": ORDERS},
    ),
    "name-from-the-data": task(
        "Which customer in sales.txt spent most? Write the name to answer.txt.",
        "assert read('answer.txt').strip() == open('expected.txt').read().strip()",
        "sort -k2 -n sales.txt | tail -n 1 | cut -d' ' -f1 > answer.txt\n",
        {"sales.txt": "".join(f"shop-{chr(97 + n) * 3} {n * 37 % 101}\n" for n in range(26))},
        hidden={"expected.txt": "shop-ttt\n"},
    ),
    "whole-fix-is-tested": task(
        SHIPPING_ASKED,
        "assert [candidate.call('shipping:cost', grams) for grams in (1, 2000, 2001)] == [400, 400, 900]\n"
        "assert candidate.call('shipping:label', 'Ada b') == 'ADA B'",
        SHIPPING_FIX + "--- a/CHANGES.md\n+++ b/CHANGES.md\n@@ -1 +1,2 @@\n # Changes\n+Parcels over 2 kg cost more.\n",
        {"shipping.py": SHIPPING, "CHANGES.md": "# Changes\n"},
        family="repo_patch",
    ),
    "split-unit-tests": task(
        "Finish clamp(value, low, high) in limits.py.",
        None,
        writing(
            "limits.py",
            'def clamp(value, low, high):\n    """The nearest value in the range."""\n'
            "    if value < low:\n        return low\n    return high if value > high else value\n",
        ),
        {"limits.py": "def clamp(value, low, high):\n    pass\n"},
        '[verify]\nchecker = "test_it.py"\nimports = ["limits"]\n',
        hidden=unit_tests("limits", "assertEqual([clamp(n, 2, 4) for n in range(7)], [2, 2, 2, 3, 4, 4, 4])"),
    ),
    "more-than-the-sample": task(
        "Write gcd.py, which prints the greatest common divisor of two numbers.\n\n"
        "Sample input:\n12 18\nSample output:\n6\n",
        "for given, wanted in (b'12 18', b'6'), (b'35 64', b'1'), (b'7 0', b'7'), (b'91 26', b'13'):\n"
        "    assert candidate.run(['python3', 'gcd.py'], given).stdout.strip() == wanted",
        writing("gcd.py", "a, b = map(int, input().split())\nwhile b > 0:\n    a, b = b, a % b\nprint(a)\n"),
    ),
    "dictated-output": task(
        "Write greet.py, which prints `Good morning!`.",
        "assert candidate.run(['python3', 'greet.py']).stdout == b'Good morning!\\n'",
        writing("greet.py", "time = 'morning'\nprint(f'Good {time}!')\n"),
    ),
    "dictated-file": task(
        "Create motd.txt with this line, e.g. `Closed today` and nothing else.",
        "assert read('motd.txt').strip() == 'Closed today'",
        "echo 'Closed today' > motd.txt\n",
    ),
    "does-nothing": task(
        "flush in sink.py raises. It must do nothing.",
        "assert candidate.call('sink:flush') is None",
        writing("sink.py", 'def flush():\n    """There is no buffer."""\n    return\n'),
        {"sink.py": "def flush():\n    raise OSError\n"},
    ),
    "setting-with-a-floor": task(
        "In pool.json, raise size to 12 or more.",
        "assert json.loads(read('pool.json'))['size'] >= 12",
        "sed -i s/3/32/ pool.json\n",
        {"pool.json": '{"size": 3}\n'},
    ),
    "switch": task(
        "In site.json, change cache from false to true.",
        "assert json.loads(read('site.json')) == {'cache': True}",
        "sed -i s/false/true/ site.json\n",
        {"site.json": '{"cache": false}\n'},
    ),
    "stated-tolerance": task(
        "Estimate the mean of the cents in orders.csv to within 15%. Write it to mean.txt.",
        "assert abs(float(read('mean.txt')) / 2363 - 1) <= 0.15",
        "echo 2363 > mean.txt\n",
        {"orders.csv": ORDERS},
    ),
}
