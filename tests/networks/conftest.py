import pytest

torch = pytest.importorskip("torch")

from marine_perception.networks.batch import Batch  # noqa: E402


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def make_batch():
    def create_batch(*objects_by_image, height=64, width=64, slot_count=3):
        """Draw each (left, top, right, bottom, class index) of each image in the color channel of its class."""
        batch_size = len(objects_by_image)
        label_shape = (height // 4, width // 4)
        images = 0.2 + 0.05 * torch.rand(batch_size, 3, height, width)
        boxes = torch.zeros(batch_size, slot_count, 4)
        classes = torch.full((batch_size, slot_count), -1)
        instances = torch.zeros(batch_size, *label_shape, dtype=torch.uint8)
        scene = torch.ones(batch_size, *label_shape, dtype=torch.uint8)
        for index, objects in enumerate(objects_by_image):
            for slot, (left, top, right, bottom, class_index) in enumerate(objects):
                boxes[index, slot] = torch.tensor([left, top, right, bottom])
                classes[index, slot] = class_index
                images[index, class_index, top:bottom, left:right] = 1
                instances[index, top // 4 : bottom // 4, left // 4 : right // 4] = slot + 1
                scene[index, top // 4 : bottom // 4, left // 4 : right // 4] = 2
        is_annotated = torch.ones(batch_size, 3, *label_shape, dtype=torch.bool)
        return Batch(images, boxes, classes, classes >= 0, instances, is_annotated, scene)

    return create_batch
