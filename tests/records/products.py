
import paddle
from records import COMPLEX, FLOATS, Call, Record, normal


def matmul(x, y, transpose_x=False, transpose_y=False):
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


RECORDS = [
    Record(
        paddle.matmul,
        matmul,
        [
            Call(normal(3, 4), normal(4, 5)),
            Call(normal(4), normal(4)),
            Call(normal(2, 3, 4), normal(4)),
            Call(normal(4), normal(2, 4, 3)),
            Call(normal(2, 3, 4), normal(5, 4), transpose_y=True),
            Call(normal(2, 1, 4, 3), normal(3, 4, 2), transpose_x=True),
            Call(normal(3, 0), normal(0, 2)),
        ],
        errors=[(Call(normal(3, 4), normal(5, 6)), ValueError, r"\(InvalidArgument\) matmul: .*\[3, 4\] and \[5, 6\]")],
        dtypes=(*FLOATS, *COMPLEX, "int64"),
    ),
]
