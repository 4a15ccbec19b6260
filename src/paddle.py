"""Makes `import paddle` mean Yuloh. An installed paddlepaddle is a package, and so takes precedence over this file."""

from yuloh.alias import install

install()
