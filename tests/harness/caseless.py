"""A FUSE file system that ignores case but keeps it, as a Mac's does: caseless.py STORE MOUNT"""

import errno
import os
import sys

from fuse import FUSE, FuseOSError, Operations

STAT = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")
TIMES = ("st_atime", "st_mtime", "st_ctime")


class Caseless(Operations):
    use_ns = True

    def __init__(self, store):
        self.store = store

    def __call__(self, operation, path, *arguments):
        return super().__call__(operation, path and self.real(path), *arguments)

    def real(self, path):
        found = self.store
        for part in filter(None, path.split("/")):
            names = os.listdir(found) if os.path.isdir(found) else []
            same = [name for name in names if name.lower() == part.lower()]
            found = os.path.join(found, *(same or [part]))
        return found

    def getattr(self, path, handle=None):
        status = os.lstat(path)
        times = {name: getattr(status, f"{name}_ns") for name in TIMES}
        return {**{name: getattr(status, name) for name in STAT}, **times}

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(path)]

    def rename(self, old, new):
        folder, name = os.path.split(new)
        target = self.real(new)
        os.rename(old, target)
        os.rename(target, os.path.join(self.real(folder), name))

    def create(self, path, mode, info=None):
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def truncate(self, path, length, handle=None):
        os.truncate(path, length)

    def release(self, path, handle):
        os.close(handle)

    def utimens(self, path, times=None):
        os.utime(path, ns=times)

    def symlink(self, path, target):
        os.symlink(target, path)

    def link(self, path, source):
        raise FuseOSError(errno.EPERM)

    chmod = staticmethod(os.chmod)
    mkdir = staticmethod(os.mkdir)
    open = staticmethod(os.open)
    readlink = staticmethod(os.readlink)
    rmdir = staticmethod(os.rmdir)
    unlink = staticmethod(os.unlink)


if __name__ == "__main__":
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    FUSE(Caseless(sys.argv[1]), sys.argv[2], foreground=True, use_ino=True, **uncached)
