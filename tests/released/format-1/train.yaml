model: {width: 4, context: 3, gate: gru}
ppo: {minibatches: 4, balance_critic: false}
train: {envs: 2, rollout: 512, lr: 0.01}
evaluation: {episodes: 3}
