"""Train a small network with a head per quantile on pinball_loss. Needs the torch extra."""

import pandas as pd
import torch

from btpinball import load_sample, pinball_loss, scorecard

QUANTILES = [0.05, 0.25, 0.45, 0.5, 0.55, 0.75, 0.95]

returns = 100 * load_sample("ibm")["close"].pct_change()
features = pd.DataFrame({n: returns.abs().rolling(n).mean() for n in (1, 5, 20, 60)})
features = features.assign(last=returns).shift().dropna()  # only what was known before the bar
training, held_out = features[:"2006"], features["2007":]


def convert_to_tensor(values):
    return torch.tensor(values.to_numpy(), dtype=torch.float32)


torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Linear(features.shape[1], 16), torch.nn.Tanh(), torch.nn.Linear(16, len(QUANTILES))
)
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
inputs, targets = convert_to_tensor(training), convert_to_tensor(returns[training.index])
for _ in range(200):
    optimizer.zero_grad()
    heads = zip(network(inputs).T, QUANTILES, strict=True)
    sum(pinball_loss(targets, head, quantile).mean() for head, quantile in heads).backward()
    optimizer.step()

# Nothing keeps the heads in order, so the scorecard counts the bars on which they cross.
outputs = network(convert_to_tensor(held_out)).detach().numpy()
forecasts = pd.DataFrame(outputs, held_out.index, QUANTILES)
baseline = {quantile: returns[training.index].quantile(quantile) for quantile in QUANTILES}
print(scorecard(returns[held_out.index], forecasts, baseline=baseline).round(3).to_string())
