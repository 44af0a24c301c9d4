const shellConfig = require('@rancher/shell/vue.config');

const config = shellConfig(__dirname, { excludes: [] });

module.exports = {
  ...config,
  configureWebpack(webpack) {
    config.configureWebpack(webpack);
    // The shell forces source maps, which make the output almost four times as large.
    webpack.devtool = false;
  },
};
