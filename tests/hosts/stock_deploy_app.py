"""The SDK's own bundle operator between a source and a sink: python stock_deploy_app.py IMAGE (BUNDLE RESULT)..."""

import sys

import numpy as np
from monai.deploy.conditions import CountCondition
from monai.deploy.core import AppContext, Application, Image, IOType, Operator
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator
from PIL import Image as Picture


class Source(Operator):
    def setup(self, spec):
        spec.output("image")

    def compute(self, op_input, op_output, context):
        op_output.emit(Image(np.array(Picture.open(sys.argv[1]))), "image")


class Sink(Operator):
    def setup(self, spec):
        spec.input("pred")

    def compute(self, op_input, op_output, context):
        found = op_input.receive("pred")
        np.save(self.name, found.asnumpy() if isinstance(found, Image) else found)


class App(Application):
    def compose(self):
        source = Source(self, CountCondition(self, 1), name="source")
        for bundle, result in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
            ports = {f"{side}_mapping": [IOMapping(name, Image, IOType.IN_MEMORY)] for side, name in PORTS.items()}
            operator = MonaiBundleInferenceOperator(
                self, app_context=AppContext({}), bundle_path=bundle, name=f"to_{result}", **ports
            )
            self.add_flow(source, operator)
            self.add_flow(operator, Sink(self, name=result))


PORTS = {"input": "image", "output": "pred"}

if __name__ == "__main__":
    App(argv=["app"]).run()
