"""Makes `import paddle` mean Yuloh, even beside an installed paddlepaddle."""

from yuloh.alias import install

install()
