"""`python -m tf2onnx_cpp verify` compares with TensorFlow. Any other arguments go to the command."""

import sys

from . import _command

if sys.argv[1:2] == ["verify"]:
    try:
        from ._verify import main
    except ModuleNotFoundError as error:
        print(f"error: comparing with TensorFlow needs tensorflow and onnxruntime: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(main(sys.argv[2:]))
_command.main()
