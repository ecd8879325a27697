"""`bench image`: fill the image store, see what is in it, and empty it."""

import json
import posixpath
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from bench.cli.flags import user_path
from bench.cli.terminal import count, notice, say, table
from bench.core.errors import InputError
from bench.images import bundle, cache, importing, names
from bench.images.image import Image, format_size, total
from bench.images.store import ImageStore


def add(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    action = actions.add_parser(
        "import", help="from a `docker save` archive, an OCI layout, a root tarball or a folder"
    )
    action.add_argument("name", metavar="NAME")
    action.add_argument("path", metavar="PATH", type=user_path)
    action.add_argument("--env", action="append", default=[], metavar="NAME=VALUE", help="added to the image's ENV")
    action.add_argument("--workdir", metavar="DIR", help="in place of the image's WORKDIR")
    action.add_argument("--user", metavar="USER[:GROUP]", help="in place of the image's USER")
    action.set_defaults(act=_import)

    action = actions.add_parser("pull", help="from a registry")
    action.add_argument("names", metavar="NAME", nargs="+")
    action.add_argument(
        "--ca-file", type=user_path, metavar="FILE", help="a private CA that signed the registry's certificate"
    )
    action.set_defaults(act=_pull)

    action = actions.add_parser("load", help="copy a bundle that `prepare` wrote into the store")
    action.add_argument("path", metavar="FILE", type=user_path)
    action.set_defaults(act=_load)

    action = actions.add_parser("tag", help="give a stored image another name too")
    action.add_argument("name", metavar="NAME")
    action.add_argument("new", metavar="NEW")
    action.set_defaults(act=_tag)

    action = actions.add_parser("list", help="what is stored")
    action.add_argument("--bundle", type=user_path, metavar="FILE", help="and what is in this bundle")
    action.add_argument("--json", action="store_true", help="one object per image, a line each")
    action.set_defaults(act=_list)

    action = actions.add_parser("rm", help="remove images, with their set-up and the layers that nothing else uses")
    action.add_argument("names", metavar="NAME", nargs="*")
    action.add_argument("--setup", action="store_true", help="remove every set-up layer, so that set-up runs again")
    action.set_defaults(act=_remove)


def main(args: Namespace) -> int:
    args.act(ImageStore(getattr(args, "bundle", None)), args)
    return 0


def _import(store: ImageStore, args: Namespace) -> None:
    name = str(names.parse(args.name))
    env = [text.partition("=") for text in args.env]
    if not all(key and equals for key, equals, _ in env):
        raise InputError("--env", "expected NAME=VALUE")
    if args.workdir is not None and not args.workdir.startswith("/"):
        raise InputError("--workdir", f"must be an absolute path, not {args.workdir!r}")
    with store.adding() as transaction:
        image = importing.read(transaction, name, args.path)
        image = replace(
            image,
            env=tuple((dict(image.env) | {key: value for key, _, value in env}).items()),
            workdir=posixpath.normpath(args.workdir) if args.workdir else image.workdir,
            user=args.user or image.user,
        )
        transaction.image(name, image)
    _stored(name, image)


def _pull(store: ImageStore, args: Namespace) -> None:
    from bench.images import registry

    for name in [str(names.parse(name)) for name in args.names]:
        notice(f"Pulling {name}")
        _stored(name, registry.pull(store, name, args.ca_file, notice))


def _load(store: ImageStore, args: Namespace) -> None:
    loaded = bundle.load(store, args.path)
    say(f"Stored {count(len(loaded), 'image')} and their set-up layers" + (f": {', '.join(loaded)}" if loaded else ""))


def _tag(store: ImageStore, args: Namespace) -> None:
    with store.adding() as transaction:
        image = store.own(args.name)
        transaction.image(args.new, image)
    _stored(str(names.parse(args.new)), image)


def _list(store: ImageStore, args: Namespace) -> None:
    images = store.images()
    if args.json:
        for name, image in images.items():
            facts = {"name": name, "digest": image.digest, "layers": [layer.digest for layer in image.layers]}
            more = {"bytes": total(image.layers), "env": dict(image.env), "workdir": image.workdir, "user": image.user}
            say(json.dumps(facts | more))
    elif not images:
        say("No images. Get one with `python -m bench image pull NAME` or `python -m bench image import NAME PATH`.")
    else:
        rows = [
            (name, each.digest[:12], len(each.layers), format_size(total(each.layers))) for name, each in images.items()
        ]
        table([("image", "digest", "layers", "unpacked"), *rows])
        files = store.layer_files()
        say(f"\n{count(len(files), 'layer')}, set-up included, in {format_size(sum(map(store.size, files)))}")


def _remove(store: ImageStore, args: Namespace) -> None:
    if not args.names and not args.setup:
        raise InputError("image rm", "give the NAME of an image, or --setup")
    store.remove(args.names)
    cache.Cache(store, cache.default_folder()).keep_only(store.prune(setups=args.setup))
    say("Removed " + ", ".join([*args.names, "all set-up layers"] if args.setup else args.names))


def _stored(name: str, image: Image) -> None:
    say(f"Stored {name}: {count(len(image.layers), 'layer')}, {format_size(total(image.layers))} unpacked")
