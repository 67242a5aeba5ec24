"""Train a classifier of handwritten digits with Equinox and Optax. The whole run is plain Python inside one `jit`.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from sklearn.datasets import load_digits

import autograph_lite as ag

EPOCHS, PATIENCE, BATCH = 200, 5, 50
OPTIMISER = optax.adam(1e-2)


def mean_loss(model, images, labels):
    return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(model)(images), labels).mean()


def step(model, moments, images, labels):
    loss, gradients = eqx.filter_value_and_grad(mean_loss)(model, images, labels)
    if not math.isfinite(loss):
        return model, moments
    if (norm := optax.tree.norm(gradients)) > 1:
        gradients = jax.tree.map(lambda gradient: gradient / norm, gradients)
    updates, moments = OPTIMISER.update(gradients, moments)
    return eqx.apply_updates(model, updates), moments


@eqx.filter_jit
@ag.convert
def train(model, training, validation, key):
    moments = OPTIMISER.init(eqx.filter(model, eqx.is_array))
    images, labels = training
    best_model, best_loss, waited = model, math.inf, 0
    for epoch in range(1, EPOCHS + 1):
        order = jax.random.permutation(jax.random.fold_in(key, epoch), len(labels))
        for batch in order.reshape(-1, BATCH):
            model, moments = step(model, moments, images[batch], labels[batch])
        loss = mean_loss(model, *validation)
        if loss < best_loss:
            best_model, best_loss, waited = model, loss, 0
            print(f"epoch {epoch:3d}: validation loss {loss:.4f}")
        elif (waited := waited + 1) == PATIENCE:
            break
    return best_model, epoch


def main():
    images, labels = load_digits(return_X_y=True)
    split_key, model_key, training_key = jax.random.split(jax.random.key(0), 3)
    parts = jnp.split(jax.random.permutation(split_key, len(labels)), [1200, 1500])
    training, validation, test = ((jnp.asarray(images / 16)[part], jnp.asarray(labels)[part]) for part in parts)
    model = eqx.nn.MLP(64, 10, width_size=64, depth=1, key=model_key)
    model, epochs = train(model, training, validation, training_key)
    accuracy = jnp.mean(jax.vmap(model)(test[0]).argmax(axis=1) == test[1])
    jax.effects_barrier()
    print(f"Stopped after {epochs} of {EPOCHS} epochs. Test accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    main()
